"""Finds out whether the node is well enough to take jobs."""
