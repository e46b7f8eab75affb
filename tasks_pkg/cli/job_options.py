"""Gives the commands that submit jobs a flag for each option in the table of options."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from tasks_pkg.cli import completions
from tasks_pkg.cli.signatures import Command, with_flags
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import OPTIONS, Options
from tasks_pkg.model.options.parsers import own_variable
from tasks_pkg.model.options.rules import Flag, Group, Override, Takes
from tasks_pkg.model.values.literals import split_pairs
from tasks_pkg.model.values.text import decode_text

_TYPES: dict[Takes, Any] = {
    Takes.TEXT: str | None,
    Takes.INTEGER: int | None,
    Takes.NUMBER: float | None,
    Takes.TEXTS: list[str] | None,
    Takes.PAIRS: list[str] | None,
    Takes.VARIABLES: list[str] | None,
    Takes.FILES: list[str] | None,
    Takes.NOTHING: bool | None,
    Takes.ON_OR_OFF: bool | None,
}
_COMPLETIONS = {"QUEUE": completions.queues}


class _Shorthand(NamedTuple):
    """A second flag of an option, which stands for one of its values."""

    option: str
    value: object
    flag: Flag


_SHORTHANDS = {
    "no_flags": _Shorthand(
        "flags",
        False,
        Flag("--no-flags", Group.CONTENTS, "Append no parameters to the command.", Takes.NOTHING),
    ),
    "no_preload": _Shorthand(
        "preload",
        False,
        Flag("--no-preload", Group.RESOURCES, "Import everything anew in each job.", Takes.NOTHING),
    ),
    "refresh": _Shorthand(
        "cache",
        "refresh",
        Flag("--refresh", Group.CACHE, "Run, and replace what is cached.", Takes.NOTHING),
    ),
}


def takes_job_options(
    *, of_batch: bool = False, of_clone: bool = False
) -> Callable[[Command], Command]:
    """Return a decorator that gives a command the flags of the options that apply to it.

    The command gets those that were given as a dict, in its parameter `options`.
    """
    flags = {
        name: option.flag
        for name, option in OPTIONS.items()
        if option.flag
        and (of_batch or not option.only_batches)
        and not (of_clone and option.in_clone is Override.REFUSED)
    }
    return functools.partial(_with_flags, flags)


def _with_flags(flags: dict[str, Flag], command: Command) -> Command:
    def combine(values: dict[str, Any]) -> dict[str, Any]:
        shorthands = [shorthand for name, shorthand in _SHORTHANDS.items() if values.pop(name)]
        return _options_of(values, flags, shorthands)

    parameters = [_parameter(name, flag) for name, flag in flags.items()]
    parameters += [_parameter(name, shorthand.flag) for name, shorthand in _SHORTHANDS.items()]
    return with_flags(command, "options", parameters, combine)


def _parameter(name: str, flag: Flag) -> inspect.Parameter:
    declaration = typer.Option(
        *flag.names,
        metavar=flag.metavar,
        help=flag.help,
        show_default=False,
        rich_help_panel=flag.group.value,
        autocompletion=_COMPLETIONS.get(flag.metavar or ""),
    )
    value_type = _TYPES[flag.takes]
    annotation = Annotated[value_type, declaration]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _options_of(
    given: dict[str, Any], flags: dict[str, Flag], shorthands: list[_Shorthand]
) -> dict[str, Any]:
    """Return the options that the flags set. They are checked before any pool is started."""
    options = {
        name: _value(name, flags[name], value) for name, value in given.items() if value is not None
    }
    if _SHORTHANDS["refresh"] in shorthands and options.get("cache") is False:
        raise InvalidInput("--refresh writes to the cache. Drop it, or --no-cache.")
    for name in ("flags", "preload"):
        if _SHORTHANDS[f"no_{name}"] in shorthands and name in options:
            raise InvalidInput(f"--no-{name} does not go with --{name}. Drop one of them.")
    options |= {shorthand.option: shorthand.value for shorthand in shorthands}
    # Ids can only be checked against the pool.
    Options().updated({name: options[name] for name in options if not OPTIONS[name].holds_objects})
    return options


def _value(name: str, flag: Flag, given: Any) -> Any:
    what = f"{flag.names[0]} value"
    match flag.takes:
        case Takes.NOTHING:
            return not getattr(Options(), name)
        case Takes.PAIRS:
            return split_pairs(given, what)
        case Takes.VARIABLES:
            words = (word if "=" in word else f"{word}={own_variable(word)}" for word in given)
            return split_pairs(words, what)
        case Takes.FILES:
            return {key: _read(path) for key, path in split_pairs(given, what).items()}
        case _:
            return given


def _read(path: str) -> str:
    try:
        return decode_text(Path(path).read_bytes(), path)
    except OSError as error:
        raise InvalidInput(f"Cannot read the config {path}: {error.strerror}.") from None
