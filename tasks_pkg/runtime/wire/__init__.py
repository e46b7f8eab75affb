"""What a worker, its fork servers and its jobs send to each other, and how."""
