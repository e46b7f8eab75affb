"""Keeps Celery's result backend and Flower in step with the jobs, and obeys the backend."""
