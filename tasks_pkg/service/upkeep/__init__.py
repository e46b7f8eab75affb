"""Looks after a pool: its health, its use of space, and pruning."""
