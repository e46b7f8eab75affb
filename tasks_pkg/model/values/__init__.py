"""Small values that users write and read: text, units, YAML, JSON and pickles."""
