"""Sockets to Redis that notice when the network has dropped them. The store and kombu use them."""
