"""Starts, signals, waits for and measures a job's processes.

`launcher` defines the interface, `host` implements it, and `selection` chooses for each job.
"""
