"""Reads jobs and what they have produced. Nothing here changes the pool."""
