"""Defines the commands that run and look after the pool itself."""
