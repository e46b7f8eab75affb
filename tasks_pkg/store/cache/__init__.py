"""Cache entries, hits, and identical jobs in flight."""
