"""Measures a node's CPUs, memory and GPUs, and shares them out."""
