"""Checks the values that users give to options, and returns them in the form that is stored.

Each parser takes the value and `what`, the name by which an error refers to it.
"""

import functools
import os
import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, TypeVar

from tasks_pkg.model.environment import MINE, NODE, ORIGINAL
from tasks_pkg.model.errors import InvalidInput, suggest
from tasks_pkg.model.handles import EVENT_KINDS, Dependable
from tasks_pkg.model.options.rules import Parser
from tasks_pkg.model.places import images
from tasks_pkg.model.places.paths import is_absolute, is_inside, to_posix, with_slashes
from tasks_pkg.model.resources import AUTO
from tasks_pkg.model.states import CacheMode
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.to_json import describe, number, plain
from tasks_pkg.model.values.units import MB, parse_duration, parse_size, show_size

_Choice = TypeVar("_Choice", bound=StrEnum)

HYDRA, EQUALS = "hydra", "equals"
"""The styles of flags, besides True and False."""

LATEST = re.compile(r"\{latest:([^{}]+)\}")
"""In `resume_args`, this stands for the newest kept file or folder that matches its pattern."""

duration = parse_duration


def check_queue(value: object, what: str = "queue") -> str:
    """Return a queue's name. It names a Redis list, so it must avoid Celery's other keys."""
    if not isinstance(value, str) or not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", value, re.ASCII):
        raise InvalidInput(
            f"{what}={value!r} is not a queue's name. Start with a letter or digit, "
            "and go on with up to 99 of those, '_', '.' or '-'."
        )
    if re.match(r"unacked(_index|_mutex)?$|celery-task", value):
        raise InvalidInput(f"{what}={value!r} is a name that Celery uses itself. Choose another.")
    return value


def check_choice(kind: type[_Choice], value: object, what: str) -> _Choice:
    """Return the member of an enum that a value names, in upper or lower case."""
    try:
        return kind(str(value).lower())
    except ValueError:
        hint = suggest(str(value), map(str, kind))
        raise InvalidInput(f"{what}={value!r} is not known. {hint}") from None


def check_argument(text: str, what: str) -> str:
    """Return text that Linux can pass to a program, as an argument or in a variable."""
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


def named(value: object, what: str) -> dict[str, Any]:
    """Return a mapping as a dict, after checking that its keys are valid names."""
    if not isinstance(value, Mapping):
        raise InvalidInput(f"{what} is a {type(value).__name__}. Give a dict of names and values.")
    return {label(name, f"A name in {what}: name"): item for name, item in value.items()}


def choice(kind: type[StrEnum]) -> Parser:
    """Return a parser of the members of an enum."""
    return functools.partial(check_choice, kind)


def integer(least: int, most: int) -> Parser:
    """Return a parser of the whole numbers in a range, NumPy's included."""

    def parse(value: Any, what: str) -> int:
        if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
            raise InvalidInput(
                f"{what}={value!r} is invalid. Give a whole number from {least} to {most:,}."
            )
        return int(value)

    return parse


def boolean(value: object, what: str) -> bool:
    if not isinstance(value, bool):
        raise InvalidInput(f"{what}={value!r} is invalid. Give True or False.")
    return value


def flag_style(value: object, what: str) -> bool | str:
    """Return True, False, or the name of a style."""
    styles: dict[str, bool | str] = {"true": True, "false": False, HYDRA: HYDRA, EQUALS: EQUALS}
    if (word := str(value).strip().lower()) not in styles:
        raise InvalidInput(f"{what}={value!r:.80} is not known. {suggest(word, styles)}")
    return styles[word]


def label(value: object, what: str) -> str:
    if not isinstance(value, str) or not value.strip() or len(value) > 200:
        raise InvalidInput(f"{what}={value!r:.80} is invalid. Give text of 1 to 200 characters.")
    return _check_unicode(value, what)


def _check_unicode(text: str, what: str) -> str:
    if re.search("[\ud800-\udfff]", text):
        raise InvalidInput(f"{what}={text!r:.300} is not valid Unicode. Retype it.")
    return text


def labels(value: object, what: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(label(text, what) for text in _as_list(value)))


def note(value: object, what: str) -> str:
    if not isinstance(value, str) or len(value) > limits.NOTE:
        raise InvalidInput(
            f"{what}={value!r:.80} is invalid. Give text of up to {limits.NOTE:,} characters."
        )
    return _check_unicode(value, what)


def version(value: object, what: str) -> str:
    return label(str(value) if type(value) is int else value, what)


def timeout(value: object, what: str) -> float:
    if not (seconds := parse_duration(value, what)):
        raise InvalidInput(f"{what}={value!r} would end the job at once. Leave it out for none.")
    return seconds


def paths(value: object, what: str) -> tuple[str, ...]:
    checked = []
    for path in _as_list(value):
        if not isinstance(path, str | os.PathLike) or path == "":
            raise InvalidInput(f"{what}={path!r} is not a path. Name a file or a folder.")
        checked.append(check_argument(os.path.expanduser(os.fsdecode(path)), what))
    return tuple(dict.fromkeys(checked))


def period(value: object, what: str) -> float:
    if not (seconds := parse_duration(value, what)):
        raise InvalidInput(f"{what}={value!r} is no time at all. Give a duration, such as 30s.")
    return seconds


def file_patterns(value: object, what: str) -> tuple[str, ...]:
    """Return patterns for a job's files, which are written as in .gitignore."""
    from tasks_pkg.model.places.file_patterns import FilePatterns  # It is slow to import.

    checked = []
    for given in paths(value, what):
        pattern = with_slashes(given).removeprefix("./")
        if is_absolute(pattern):
            raise InvalidInput(
                f"{what}={given!r} is absolute, and a job runs in its own copy of the project. "
                "Give a pattern from its working folder, such as checkpoints/*.pt."
            )
        try:
            FilePatterns([pattern])
        except (ValueError, re.error):
            raise InvalidInput(f"{what}={given!r} is not a pattern. Write one like *.pt.") from None
        checked.append("*" if pattern in ("", ".") else pattern)
    return tuple(checked)


def resume_words(value: object, what: str) -> tuple[str, ...]:
    words = []
    for word in _as_list(value):
        if isinstance(word, bool) or not isinstance(word, str | int | float | os.PathLike):
            raise InvalidInput(f"{what}={word!r:.80} is not a word. Give a list of words.")
        text = check_argument(str(word), what)
        if re.search(r"\{(latest|la\w+:)", LATEST.sub("", text), re.IGNORECASE):
            raise InvalidInput(f"{what}={text!r} is invalid. Write {{latest:PATTERN}}.")
        if re.match(r"--?[\w-]+\s", text):
            raise InvalidInput(
                f"{what}={text!r} would be passed as one word. Give each word by itself."
            )
        file_patterns(LATEST.findall(text), what)
        words.append(text)
    return tuple(words)


def environment(value: object, what: str) -> str:
    """Return "mine", "node", "original", or a file's path."""
    if not isinstance(value, str | os.PathLike) or not os.fsdecode(value).strip():
        raise InvalidInput(
            f'{what}={value!r:.80} is invalid. Give "mine", "node" or a file\'s path.'
        )
    if isinstance(value, str) and value.strip().lower() in (MINE, NODE, ORIGINAL):
        return value.strip().lower()
    [path] = paths(value, what)
    return f"./{path}" if path in (MINE, NODE, ORIGINAL) else path


def image(value: object, what: str) -> str:
    """Return an image's name in a registry, or its absolute path."""
    [name] = map(with_slashes, paths([value], what))
    archive = next(filter(name.startswith, images.ARCHIVES), "")
    path = name.removeprefix(archive)
    looks_like_path = archive or path.startswith((".", "/")) or path.endswith(images.SUFFIXES)
    if "://" not in path and (looks_like_path or isinstance(value, os.PathLike)):
        if not (is_absolute(path) or os.path.exists(path)):
            raise InvalidInput(
                f"The image {path!r} does not exist in {os.getcwd()}. "
                "If only the nodes have it, give its absolute path."
            )
        is_on_nodes = path.startswith("/")  # Windows would put its own drive before it.
        return archive + to_posix(os.path.normpath(path) if is_on_nodes else os.path.abspath(path))
    if not re.fullmatch(r"(\w+://)?\w[\w./:+-]*(@sha256:[0-9a-f]{64})?", name, re.ASCII):
        raise InvalidInput(
            f"{what} names no image. Give a path such as ./train.sif, or a name such as "
            "docker://python:3.12, with no login in it."
        )
    return name


def variables(value: object, what: str) -> dict[str, str]:
    """Return variables by name. One that is given no value gets the one that it has here."""
    if isinstance(value, str | list | tuple | set | frozenset):
        value = dict.fromkeys(variable_names(value, what))
    checked = {}
    for name, item in named(value, what).items():
        _check_variable_name(name)
        if item is None:
            item = own_variable(name)
        if isinstance(item, bool) or not isinstance(item, str | int | float | os.PathLike):
            raise InvalidInput(f"{what}[{name!r}] is {item!r:.80}. Give text or a number.")
        checked[name] = check_argument(str(item), f"{what}[{name!r}]")
    return checked


def variable_names(value: object, what: str) -> tuple[str, ...]:
    """Return the names of variables. An error quotes nothing that may be a secret's value."""
    names = _as_list(value)
    if not all(isinstance(name, str) and "=" not in name for name in names):
        raise InvalidInput(
            f"{what} takes the names of your own variables, without values. "
            "Export the variable, and give its name."
        )
    return tuple(map(_check_variable_name, labels(names, what)))


def own_variable(name: str) -> str:
    """Return the value that a variable has in this process."""
    if name not in os.environ:
        raise InvalidInput(
            f"The variable {name!r} is not set here, so it cannot be passed on. Export it first."
        )
    return os.environ[name]


def _check_variable_name(name: str) -> str:
    if re.search(r"[=\0]", name):
        raise InvalidInput(f"{name!r} cannot name an environment variable. Drop its = or NUL.")
    return name


def patterns(value: object, what: str) -> dict[str, str]:
    return {
        name: _pattern(item, f"{what}[{name!r}]={item!r}")
        for name, item in named(value, what).items()
    }


def _pattern(value: Any, what: str) -> str:
    """Return a pattern as text, with a compiled pattern's flags written into it."""
    import regex  # Workers match with this engine, so it decides what is valid.

    text, flags = (value.pattern, value.flags) if isinstance(value, re.Pattern) else (value, 0)
    if not isinstance(text, str):
        raise InvalidInput(f"{what} is not a pattern. Give a regular expression as text.")
    try:
        compiled = regex.compile(text, flags & re.VERBOSE)
    except Exception as error:  # noqa: BLE001 - flags that conflict, for one, are no regex.error
        raise InvalidInput(f"{what} is not a pattern: {error}.") from None
    if compiled.groups != 1:
        raise InvalidInput(
            f"{what} needs exactly one group, around the number, "
            r'as in r"acc ([\d.]+)". Write other groups as (?:...).'
        )
    letters = ""
    if flags & re.IGNORECASE and not compiled.flags & re.IGNORECASE:
        letters += "i"
    if compiled.flags & re.VERBOSE:
        letters += "x"
    return f"(?{letters}){text}" if letters else text


def configs(value: object, what: str) -> dict[str, Any]:
    checked = {}
    for name, item in named(value, what).items():
        if not is_inside(name):
            raise InvalidInput(f"A config is also a file, so {name!r} must be a relative path.")
        takes_dict = not name.endswith(".toml")
        if not (isinstance(item, str) or (takes_dict and isinstance(item, Mapping))):
            kinds = "text or a dict" if takes_dict else "text"
            raise InvalidInput(f"{what}[{name!r}] is a {type(item).__name__}. Give {kinds}.")
        try:
            checked[name] = plain(item, limits.CONFIGS, exact=True)
        except ValueError as error:
            raise InvalidInput(f"Something in {what}[{name!r}] {error}") from None
    return checked


def cache_mode(value: object, what: str) -> CacheMode:
    if isinstance(value, bool):
        return CacheMode.ON if value else CacheMode.OFF
    if value != "refresh":
        raise InvalidInput(f'{what}={value!r} is invalid. Give True, False or "refresh".')
    return CacheMode.REFRESH


def cpus(value: Any, what: str) -> float:
    count = None if isinstance(value, bool) else number(value)
    if count is None or not 0 < count < 10**6:
        raise InvalidInput(f"{what}={value!r} is invalid. Give a number above 0, such as 4 or 0.5.")
    return count


def memory(value: object, what: str) -> int | str:
    if isinstance(value, str) and value.strip().lower() == AUTO:
        return AUTO
    if (size := parse_size(value, what)) < MB:
        raise InvalidInput(f'{what}={value!r} is under a megabyte. Give its unit, as in "4GB".')
    return size


def device(value: object, what: str) -> str:
    match = re.fullmatch(r"(?:cuda:)?(\d{1,4})|(cpu|GPU-[\da-f-]+)", str(value).strip())
    if not match:
        raise InvalidInput(f'{what}={value!r} names no GPU. Give 1, "cuda:1", a UUID or "cpu".')
    index, name = match.groups()
    return name or str(int(index))


def modules(value: object, what: str) -> tuple[str, ...] | None:
    """Return import names. True leaves the choice to the worker, and False names none."""
    if isinstance(value, bool):
        return None if value else ()
    names = set()
    for name in _as_list(value):
        if not isinstance(name, str) or not all(map(str.isidentifier, name.split("."))):
            raise InvalidInput(
                f"{what}={describe(name)} names no module. Give import names, or False."
            )
        names.add(str(name))
    return tuple(sorted(names))


def function(value: object, what: str) -> object:
    if not callable(value):
        raise InvalidInput(f"{what}={describe(value)} cannot be called. Give a function.")
    return value


def dependencies(value: object, what: str) -> tuple[object, ...]:
    handles = _as_list(value)
    for handle in handles:
        if not isinstance(handle, Dependable):
            raise InvalidInput(
                f"{what}={describe(handle)} is not a Job, a Batch or a Shards. "
                "Get one from get_job(), get_batch() or get_shards()."
            )
    return tuple(handles)


def callbacks(value: object, what: str) -> tuple[object, ...]:
    methods = [f"on_{kind}" for kind in EVENT_KINDS]
    given = _as_list(value)
    for callback in given:
        if not callable(callback) and not any(hasattr(callback, name) for name in methods):
            raise InvalidInput(
                f"{what}={describe(callback)} is invalid. Give a function of one event, "
                f"or an object with any of: {', '.join(methods)}."
            )
    return tuple(given)


def _as_list(value: object) -> list[object]:
    """Return a collection's items in a repeatable order, or a single value in a list."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return list(value) if isinstance(value, list | tuple) else [value]
