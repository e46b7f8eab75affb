"""Small values that users write and read: text, units, paths, addresses and JSON."""
