"""What the lines of a job's log mean: the metrics in them, and the rank that printed them."""
