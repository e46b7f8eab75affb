"""Reads what an interpreter on this machine has installed."""
