"""Computes cache keys, and looks jobs up in the cache.

A client looks a job up when it submits it, and a worker does so before it claims the job.
"""
