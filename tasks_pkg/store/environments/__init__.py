"""Carries what one job finds out about its environment over to the rest of its batch."""
