"""Opening an attempt, writing to it under its token, and ending it."""
