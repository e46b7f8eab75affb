"""Holds the handles that users work with: `Pool`, `Job`, `Batch` and `Shards`."""
