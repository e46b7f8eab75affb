"""Holds what runs on an added node, beside its worker."""
