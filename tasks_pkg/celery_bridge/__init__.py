"""The Celery app that workers, monitors and Flower share, and how it routes tickets."""
