"""Uploads the files of jobs to the file store, and downloads them from it."""
