"""Adds, lists and removes the nodes that the embedded pool reaches over SSH."""
