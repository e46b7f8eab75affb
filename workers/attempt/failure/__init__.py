"""Works out why an attempt failed, and whose fault that was."""
