"""Holds the long-lived parts of a worker: its slots, its heartbeat and its housekeeping."""
