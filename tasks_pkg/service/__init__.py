"""What a pool can do, for every face: submit, query, control, explain, prune and check."""
