"""Runs inside a job and in the fork server that forks it, with only the standard library."""
