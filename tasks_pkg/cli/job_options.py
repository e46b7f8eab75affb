"""Gives the commands that submit jobs a flag for each option in the table of options."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tasks_pkg.cli import completions
from tasks_pkg.model.errors import InvalidInput, NotFound
from tasks_pkg.model.options import OPTIONS, Options
from tasks_pkg.model.options.rules import Flag, Group, Takes
from tasks_pkg.model.values.literals import split_pairs
from tasks_pkg.model.values.text import decode_text

if TYPE_CHECKING:
    from tasks_pkg import Batch, Job, Pool

Many = list[str] | None

_TYPES: dict[Takes, Any] = {
    Takes.TEXT: str | None,
    Takes.INTEGER: int | None,
    Takes.NUMBER: float | None,
    Takes.TEXTS: Many,
    Takes.PAIRS: Many,
    Takes.FILES: Many,
    Takes.NOTHING: bool | None,
    Takes.ON_OR_OFF: bool | None,
}
_COMPLETIONS = {"QUEUE": completions.queues}
_REFRESH = Flag("--refresh", Group.CACHE, "Run, and replace what is cached.", Takes.NOTHING)
"""The third value of the option `cache`."""


def takes_job_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `options` parameter with flags, and pass it those that are given."""
    flags = {
        name: option.flag
        for name, option in OPTIONS.items()
        if option.flag and name not in ("draft", "max_parallel", "shuffle")
    }

    @functools.wraps(command)
    def with_options(refresh: bool | None, **arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in flags}
        command(options=_options_of(given, flags, bool(refresh)), **arguments)

    own = inspect.signature(command).parameters
    parameters = [
        *(
            own[name].replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name in own
            if name != "options"
        ),
        *(_parameter(name, flag) for name, flag in (flags | {"refresh": _REFRESH}).items()),
    ]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {item.name: item.annotation for item in parameters}
    return with_options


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


def _options_of(given: dict[str, Any], flags: dict[str, Flag], refresh: bool) -> dict[str, Any]:
    """Return the options that the flags set. They are checked before any pool is started."""
    options = {
        name: _value(name, flags[name], value) for name, value in given.items() if value is not None
    }
    if refresh:
        if options.get("cache") is False:
            raise InvalidInput("--refresh writes to the cache. Drop it, or --no-cache.")
        options["cache"] = "refresh"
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
        case Takes.FILES:
            return {key: _read(path) for key, path in split_pairs(given, what).items()}
        case _:
            return given


def _read(path: str) -> str:
    try:
        return decode_text(Path(path).read_bytes(), path)
    except OSError as error:
        raise InvalidInput(f"Cannot read the config {path}: {error.strerror}.") from None


def resolved(pool: "Pool", options: dict[str, Any]) -> dict[str, Any]:
    """With handles in place of the ids and names of --after."""
    if "after" not in options:
        return options

    def find(word: str) -> object:
        try:
            return job_or_batch(pool, word)
        except NotFound as error:
            try:
                return pool.get_shards(word)
            except NotFound:
                raise error from None

    return options | {"after": list(map(find, options["after"]))}


def job_or_batch(pool: "Pool", word: str) -> "Job | Batch":
    found: list[Job | Batch] = []
    for get in (pool.get_job, pool.get_batch):
        try:
            found.append(get(word))
        except NotFound:
            continue
    if not found:
        raise NotFound(f"There is no job {word!r}, and no such batch. See `jobyard ls`.")
    if len(found) > 1:
        raise InvalidInput(
            f"{word!r} could be job {found[0].id} or batch {found[1].id}. Use that id."
        )
    return found[0]
