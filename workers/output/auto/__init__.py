"""Finds metrics in what a job's own loggers write: event files, CSV logs and our callbacks."""
