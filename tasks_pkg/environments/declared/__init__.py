"""Reads the files that declare packages: lock files, requirements and the blocks of scripts."""
