"""Finds out which packages a Python has or a file asks for. `workers/environments` builds them."""
