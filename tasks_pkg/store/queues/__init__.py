"""Queues: pausing them, and a job's place in one."""
