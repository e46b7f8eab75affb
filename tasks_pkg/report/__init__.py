"""The HTML report, made from records."""
