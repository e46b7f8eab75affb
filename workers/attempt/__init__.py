"""Runs one attempt of a job, from its claim to its recorded outcome."""
