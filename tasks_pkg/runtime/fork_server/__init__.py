"""Implements the fork server, a clean process that forks each job and owns its process tree."""
