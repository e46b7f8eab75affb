"""Syncs a running job's files, chooses which are kept, and tells it where to resume from."""
