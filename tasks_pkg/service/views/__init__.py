"""Defines the JSON form of each thing in a pool, once for every face.

A view is a frozen struct whose fields are the JSON's keys. Those are public, so add fields, and
never rename or remove one. Times are seconds of the epoch, and sizes are bytes.
"""
