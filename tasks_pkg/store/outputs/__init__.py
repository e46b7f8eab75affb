"""What attempts wrote: results, logs, curves and lists of files."""
