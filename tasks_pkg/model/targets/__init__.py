"""What a job runs: a function call or a command line."""
