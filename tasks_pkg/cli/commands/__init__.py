"""The commands of `jobyard`, with a module for each group in `--help`."""
