"""Looks after the embedded pool's Redis: its program, and its append-only file."""
