"""Goes on a job's PYTHONPATH, and so must hold no module whose name a project might use."""
