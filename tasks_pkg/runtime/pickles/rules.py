"""Says how a pickle is to be loaded."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Rules(NamedTuple):
    """Holds what differs between loading a job's call and loading a result."""

    resolve: Callable[[Any], Any] | None = None
    """Looks up the pickle's persistent ids."""
    is_call: bool = False
    """A call's classes get its definitions, and their names in `__main__` as they are loaded."""
    ignores_code: Callable[[], bool] = lambda: False
    """Says whether a class at the top of the script is matched by its name alone."""
    warn: Callable[[str], None] = lambda _: None
    """Is told of such a class if it does not match."""
