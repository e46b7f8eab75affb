"""Holds sockets that notice when the network drops them, and ssh's tunnels and relays."""
