"""Turns the services' views into text for a terminal."""
