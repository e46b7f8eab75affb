"""Finds what a job has read and looked for, from access times and the tracer's notes."""
