"""Keeps jobs away from the workers that lack something which they need."""
