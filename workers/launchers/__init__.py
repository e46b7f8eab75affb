"""Starts, signals, waits for and measures a job's processes.

`launcher` defines the interface, `host` and `container` implement it, and `selection` chooses.
"""
