"""Holds the phases of an attempt, which come in the order prepare, run, collect, record."""
