"""A node's CPUs, memory and GPUs: measuring them, and sharing them out."""
