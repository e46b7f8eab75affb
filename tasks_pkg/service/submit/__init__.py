"""Turns what the user gave into specs, and submits them."""
