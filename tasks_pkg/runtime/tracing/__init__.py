"""Goes on a job's PYTHONPATH, and so must hold no module other than `sitecustomize`."""
