"""Decides whether a command is a Python script that can be forked, and what to preload for it."""
