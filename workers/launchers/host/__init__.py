"""Runs jobs directly on the host, as forks of a fork server."""
