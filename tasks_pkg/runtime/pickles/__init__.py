"""Loads the values that pass between a script and its jobs."""
