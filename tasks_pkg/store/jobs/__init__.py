"""Jobs' records, and the transitions that users ask for."""
