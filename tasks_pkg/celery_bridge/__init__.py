"""The Celery app, and everything that knows one of Celery's or kombu's formats.

The store's scripts write tickets, backend entries and events through the Lua modules here.
tests/store/test_celery_formats.py compares each format with what Celery itself writes.
"""
