"""Gives back the code that a job ran, and compares two jobs."""
