"""A project's code, frozen: what is shipped, and how a call is pickled."""
