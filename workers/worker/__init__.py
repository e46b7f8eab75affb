"""The long-lived part of a worker: its slots, its heartbeat and its housekeeping."""
