"""Builds environments on a node, and keeps them within its disk limit."""
