"""Starts, watches and stops the embedded pool, from a process other than its daemon."""
