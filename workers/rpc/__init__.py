"""Answers the requests that a running job makes through `current_job()`."""
