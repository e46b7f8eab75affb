"""Code, arguments and other bytes of any length."""
