"""What a job is given besides its code: configs, its pickled call, and dependencies' results."""
