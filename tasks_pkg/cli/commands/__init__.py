"""Defines the commands of `jobyard`. Each module's are under one heading in `--help`."""
