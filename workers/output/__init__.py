"""Collects an attempt's log, metrics and stages, and sends them to the store."""
