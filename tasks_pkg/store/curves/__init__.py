"""Reads the histories of metrics, and moves long ones to the file store."""
