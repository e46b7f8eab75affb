"""What is reserved on each node, and the jobs that wait for resources."""
