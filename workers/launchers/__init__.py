"""Starts, signals, waits for and measures a job's processes."""
