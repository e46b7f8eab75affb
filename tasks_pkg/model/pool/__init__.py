"""What the pool knows of its workers, batches and owners."""
