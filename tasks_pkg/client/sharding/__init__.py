"""What the handles of `client/shards.py` use to hand out shards and to run consumers."""
