"""Manages an attempt's folder, with its copy of the project."""
