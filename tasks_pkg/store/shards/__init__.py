"""Sets of shards: handing shards out and taking them back."""
