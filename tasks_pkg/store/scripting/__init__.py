"""Declares, bundles and calls the Lua scripts."""
