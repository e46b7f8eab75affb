"""A job's options."""

from tasks_pkg.model.options.table import Options, check_argument, check_choice, check_queue, named

__all__ = ["Options", "check_argument", "check_choice", "check_queue", "named"]
