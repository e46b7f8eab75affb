"""Reads a pool for a screen: in pieces of bounded size, and again whenever it changes."""
