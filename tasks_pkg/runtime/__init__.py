"""What runs inside a job, and the fork server that forks it. It needs only the standard library."""
