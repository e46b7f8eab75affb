"""Manages an attempt's folder: the copy of the project, and the files that the job writes."""
