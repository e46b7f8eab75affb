"""Finds a job's processes, and stops them in an order that lets them save their work."""
