"""The list of live workers, and their heartbeats."""
