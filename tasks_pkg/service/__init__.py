"""Holds what a pool can do, so that every face shares each rule.

A service takes a `Connection`, and returns data or calls a callback. It never prints.
"""
