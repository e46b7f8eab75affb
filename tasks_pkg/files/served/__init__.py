"""Keeps files in a folder on the pool's host, which its HTTP server offers to other machines."""
