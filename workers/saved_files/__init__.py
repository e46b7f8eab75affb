"""Keeps the files that a job writes, and gives them back to its next attempt."""
