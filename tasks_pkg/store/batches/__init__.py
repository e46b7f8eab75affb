"""Batches: their members, pauses and `max_parallel`."""
