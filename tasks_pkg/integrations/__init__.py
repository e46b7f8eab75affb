"""Connects other libraries to a pool. Each module needs its library to be installed."""
