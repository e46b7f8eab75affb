"""A job's options: `table` declares them with the types in `rules`, and `parsers` checks them."""

from tasks_pkg.model.options.keywords import OptionKeywords
from tasks_pkg.model.options.parsers import check_argument, check_choice, check_queue, named
from tasks_pkg.model.options.table import OPTIONS, Options

__all__ = [
    "OPTIONS",
    "OptionKeywords",
    "Options",
    "check_argument",
    "check_choice",
    "check_queue",
    "named",
]
