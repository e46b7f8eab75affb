"""Runs the jobs of a Hydra sweep on a pool. `hydra_plugins` makes this a launcher."""
