"""Runs the embedded pool: Redis, a worker and a monitor on this machine, under one daemon."""
