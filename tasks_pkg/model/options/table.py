"""A job's options, checked as soon as the user names them."""

import os
import re
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any, TypeVar

from msgspec import Struct, structs

from tasks_pkg.model.errors import InvalidInput, suggest
from tasks_pkg.model.handles import EVENT_KINDS, Dependable
from tasks_pkg.model.resources import AUTO, ResourceRequest
from tasks_pkg.model.states import CacheMode, Priority
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.paths import is_inside
from tasks_pkg.model.values.to_json import describe, number, plain
from tasks_pkg.model.values.units import MB, parse_duration, parse_size, show_size

_Choice = TypeVar("_Choice", bound=StrEnum)


class Options(Struct, frozen=True, omit_defaults=True):
    queue: str = "default"
    priority: Priority = Priority.NORMAL
    name: str | None = None
    project: str | None = None
    tags: tuple[str, ...] = ()
    env: dict[str, str] = {}
    inputs: tuple[str, ...] = ()
    in_place: bool = False
    metrics: dict[str, str] = {}
    flags: bool = True
    draft: bool = False
    timeout: float | None = None
    grace: float = 30.0
    retries: int | None = None
    """None is 0, except for the consumers of shards."""

    configs: dict[str, Any] = {}
    cache: CacheMode | None = None
    """None is off for a single job, and on in a batch."""
    version: str | None = None
    always: bool = False
    max_parallel: int | None = None
    shuffle: int | None = None
    cpus: float | None = None
    memory: int | str | None = None
    gpus: int | None = None
    gpu_memory: int | str | None = None
    device: str | None = None
    preload: tuple[str, ...] | None = None
    """Besides what is known to be safe. Empty is nothing at all."""
    # These hold the submitter's own objects, and so are not stored.
    cache_key: Any = None
    after: tuple[Any, ...] = ()
    callbacks: tuple[Any, ...] = ()

    @property
    def need(self) -> ResourceRequest:
        return ResourceRequest.of(self.cpus, self.memory, self.gpus, self.gpu_memory, self.device)

    def stored(self) -> "Options":
        return structs.replace(self, cache_key=None, after=(), callbacks=())

    def updated(self, changes: Mapping[str, Any]) -> "Options":
        """These options with `changes` over them. None puts an option back to its default."""
        checked = {}
        for name, value in changes.items():
            if name not in _CHECKS:
                raise InvalidInput(f"There is no option {name!r}. {suggest(name, _CHECKS)}")
            checked[name] = (
                getattr(Options(), name) if value is None else _CHECKS[name](value, name)
            )
        updated = structs.replace(self, **checked)
        if updated.device and updated.need.gpus > (updated.device != "cpu"):
            raise InvalidInput(
                f"device={updated.device!r} does not go with so many GPUs. Drop one of them."
            )
        return updated


def check_queue(value: object, what: str = "queue") -> str:
    # A queue is a Redis list of the same name, so it must keep clear of Celery's other keys.
    if not isinstance(value, str) or not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", value, re.ASCII):
        raise InvalidInput(
            f"{what}={value!r} is not a queue's name. Start with a letter or digit, "
            "and go on with up to 99 of those, '_', '.' or '-'."
        )
    if re.match(r"unacked(_index|_mutex)?$|celery-task", value):
        raise InvalidInput(f"{what}={value!r} is a name that Celery uses itself. Choose another.")
    return value


def check_choice(kind: type[_Choice], value: object, what: str) -> _Choice:
    try:
        return kind(str(value).lower())
    except ValueError:
        hint = suggest(str(value), map(str, kind))
        raise InvalidInput(f"{what}={value!r} is not known. {hint}") from None


def check_argument(text: str, what: str) -> str:
    """`text`, if Linux can pass it to a program."""
    try:
        size = len(os.fsencode(text))
    except UnicodeError:
        raise InvalidInput(f"{what} is not valid Unicode. Pass it in a file.") from None
    if "\0" in text:
        raise InvalidInput(f"{what} holds a NUL character, which no program can be given.")
    if size > limits.ARGUMENT_TEXT:
        raise InvalidInput(
            f"{what} takes {show_size(size)}, and the limit is "
            f"{show_size(limits.ARGUMENT_TEXT)}. Pass it in a file."
        )
    return text


def _label(value: object, what: str) -> str:
    if not isinstance(value, str) or not value.strip() or len(value) > 200:
        raise InvalidInput(f"{what}={value!r:.80} will not do. Give text of 1 to 200 characters.")
    if re.search("[\ud800-\udfff]", value):
        raise InvalidInput(f"{what}={value!r} is not valid Unicode. Retype it.")
    return value


def _flag(value: object, what: str) -> bool:
    if not isinstance(value, bool):
        raise InvalidInput(f"{what}={value!r} will not do. Give True or False.")
    return value


def _whole(least: int, most: int) -> Callable[[Any, str], int]:
    def check(value: Any, what: str) -> int:
        if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
            raise InvalidInput(
                f"{what}={value!r} will not do. Give a whole number from {least} to {most:,}."
            )
        return int(value)

    return check


def _timeout(value: object, what: str) -> float:
    if not (seconds := parse_duration(value, what)):
        raise InvalidInput(f"{what}={value!r} would end the job at once. Leave it out for none.")
    return seconds


def _several(value: object) -> list[object]:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return list(value) if isinstance(value, list | tuple) else [value]


def _tags(value: object, what: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_label(tag, what) for tag in _several(value)))


def _paths(value: object, what: str) -> tuple[str, ...]:
    paths = []
    for path in _several(value):
        if not isinstance(path, str | os.PathLike) or path == "":
            raise InvalidInput(f"{what}={path!r} is not a path. Give a file's or a folder's.")
        paths.append(check_argument(os.path.expanduser(os.fsdecode(path)), what))
    return tuple(dict.fromkeys(paths))


def named(value: object, what: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InvalidInput(f"{what} is a {type(value).__name__}. Give a dict of names and values.")
    return {_label(name, f"A name in {what}: name"): item for name, item in value.items()}


def _env(value: object, what: str) -> dict[str, str]:
    env = {}
    for name, item in named(value, what).items():
        if re.search(r"[=\0]", name):
            raise InvalidInput(f"{name!r} cannot name an environment variable. Drop its = or NUL.")
        if isinstance(item, bool) or not isinstance(item, str | int | float | os.PathLike):
            raise InvalidInput(f"{what}[{name!r}] is {item!r:.80}. Give text or a number.")
        env[name] = check_argument(str(item), f"{what}[{name!r}]")
    return env


def _patterns(value: object, what: str) -> dict[str, str]:
    patterns = {}
    for name, item in named(value, what).items():
        try:
            pattern = re.compile(item)
        except (re.error, TypeError) as error:
            raise InvalidInput(f"{what}[{name!r}]={item!r} is not a pattern: {error}.") from None
        if pattern.groups != 1 or not isinstance(pattern.pattern, str):
            raise InvalidInput(
                f"{what}[{name!r}]={item!r} needs exactly one group, around the number, "
                r'as in r"acc ([\d.]+)". Write other groups as (?:...).'
            )
        added = pattern.flags & ~re.compile(pattern.pattern, pattern.flags & re.X).flags
        letters = "i" * bool(added & re.I) + "x" * bool(pattern.flags & re.X)
        patterns[name] = f"(?{letters}){pattern.pattern}" if letters else pattern.pattern
    return patterns


def _configs(value: object, what: str) -> dict[str, Any]:
    configs = {}
    for name, item in named(value, what).items():
        if not is_inside(name):
            raise InvalidInput(f"A config is also a file, so {name!r} must be a relative path.")
        if not isinstance(item, str | Mapping) or (
            name.endswith(".toml") and not isinstance(item, str)
        ):
            kinds = "text" if name.endswith(".toml") else "text or a dict"
            raise InvalidInput(f"{what}[{name!r}] is a {type(item).__name__}. Give {kinds}.")
        try:
            configs[name] = plain(item, limits.CONFIGS, exact=True)
        except ValueError as error:
            raise InvalidInput(f"Something in {what}[{name!r}] {error}") from None
    return configs


def _cache(value: object, what: str) -> CacheMode:
    if isinstance(value, bool):
        return CacheMode.ON if value else CacheMode.OFF
    if value != "refresh":
        raise InvalidInput(f'{what}={value!r} will not do. Give True, False or "refresh".')
    return CacheMode.REFRESH


def _version(value: object, what: str) -> str:
    return _label(str(value) if type(value) is int else value, what)


def _cpus(value: Any, what: str) -> float:
    count = number(value) if not isinstance(value, bool) else None
    if count is None or not 0 < count < 10**6:
        raise InvalidInput(
            f"{what}={value!r} will not do. Give a number above 0, such as 4 or 0.5."
        )
    return count


def _memory(value: object, what: str) -> int | str:
    if isinstance(value, str) and value.strip().lower() == AUTO:
        return AUTO
    if (size := parse_size(value, what)) < MB:
        raise InvalidInput(f'{what}={value!r} is under a megabyte. Give its unit, as in "4GB".')
    return size


def _device(value: object, what: str) -> str:
    match = re.fullmatch(r"(?:cuda:)?(\d{1,4})|(cpu|GPU-[\da-f-]+)", str(value).strip())
    if not match:
        raise InvalidInput(f'{what}={value!r} names no card. Give 1, "cuda:1", a UUID or "cpu".')
    return match[2] or str(int(match[1]))


def _modules(value: object, what: str) -> tuple[str, ...] | None:
    if isinstance(value, bool):
        return None if value else ()
    for name in (names := _several(value)):
        if not isinstance(name, str) or not all(map(str.isidentifier, name.split("."))):
            raise InvalidInput(
                f"{what}={describe(name)} names no module. Give import names, or False."
            )
    return tuple(sorted(set(map(str, names))))


def _callable(value: object, what: str) -> object:
    if not callable(value):
        raise InvalidInput(f"{what}={describe(value)} cannot be called. Give a function.")
    return value


def _after(value: object, what: str) -> tuple[object, ...]:
    for each in (handles := _several(value)):
        if not isinstance(each, Dependable):
            raise InvalidInput(
                f"{what}={describe(each)} is no Job, Batch or Shards. See get_job() and the like."
            )
    return tuple(handles)


def _callbacks(value: object, what: str) -> tuple[object, ...]:
    methods = [f"on_{kind}" for kind in EVENT_KINDS]
    for each in (callbacks := _several(value)):
        if not callable(each) and not any(hasattr(each, name) for name in methods):
            raise InvalidInput(
                f"{what}={describe(each)} will not do. Give a function of one event, "
                f"or an object with any of: {', '.join(methods)}."
            )
    return tuple(callbacks)


_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "queue": check_queue,
    "priority": lambda value, what: check_choice(Priority, value, what),
    "name": _label,
    "project": _label,
    "tags": _tags,
    "env": _env,
    "inputs": _paths,
    "in_place": _flag,
    "metrics": _patterns,
    "flags": _flag,
    "draft": _flag,
    "timeout": _timeout,
    "grace": parse_duration,
    "retries": _whole(0, 1000),
    "configs": _configs,
    "cache": _cache,
    "version": _version,
    "cache_key": _callable,
    "after": _after,
    "always": _flag,
    "cpus": _cpus,
    "memory": _memory,
    "gpus": _whole(0, 1000),
    "gpu_memory": _memory,
    "device": _device,
    "preload": _modules,
    "max_parallel": _whole(1, limits.BATCH_JOBS),
    "shuffle": _whole(0, 2**63 - 1),
    "callbacks": _callbacks,
}
