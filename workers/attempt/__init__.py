"""Runs one attempt of a job, from its claim to its recorded outcome.

`supervisor` takes the attempt through the four modules in `phases`. The other modules are the
parts that those use.
"""
