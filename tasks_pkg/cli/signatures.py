"""Lets a command take a whole family of flags as one parameter."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

Command = Callable[..., None]


def with_flags(
    command: Command,
    name: str,
    flags: Sequence[inspect.Parameter],
    combine: Callable[[dict[str, Any]], object],
) -> Command:
    """Return a command that has `flags` in place of its parameter `name`.

    That parameter gets what `combine` makes of the flags' values.
    """

    @functools.wraps(command)
    def combining(**arguments: Any) -> None:
        values = {flag.name: arguments.pop(flag.name) for flag in flags}
        command(**{name: combine(values)}, **arguments)

    own = [item for item in inspect.signature(command).parameters.values() if item.name != name]
    parameters = [item.replace(kind=inspect.Parameter.KEYWORD_ONLY) for item in (*own, *flags)]
    combining.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    combining.__annotations__ = {item.name: item.annotation for item in parameters}
    return combining
