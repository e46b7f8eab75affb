"""Defines the commands of `jobyard`. `--help` lists a module's commands under one heading."""
