"""The streams of changes of status, which callbacks and waiting clients read."""
