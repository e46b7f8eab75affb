"""Defines the commands that submit, read and change jobs."""
