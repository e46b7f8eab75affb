"""Holds what runs in the daemon, which keeps the embedded pool's services alive."""
