"""Measures what jobs take in Redis, and drops files from jobs that stay."""
