"""Defines the types with which the table of options describes an option."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import Any

Parser = Callable[[Any, str], Any]
"""Takes a user's value and the option's name. Returns the value to keep, or raises InvalidInput."""


class Group(Enum):
    """The headings under which `--help` lists the flags."""

    LABELS = "Labels"
    SCHEDULING = "When it runs"
    CONTENTS = "What the job gets"
    OUTPUT = "Metrics and files"
    RESOURCES = "Resources and limits"
    CACHE = "Cache"


class Takes(Enum):
    """What follows a flag on the command line."""

    TEXT = auto()
    INTEGER = auto()
    NUMBER = auto()
    TEXTS = auto()
    """Text, and the flag may be repeated."""
    PAIRS = auto()
    """NAME=VALUE, and the flag may be repeated."""
    VARIABLES = auto()
    """NAME=VALUE, or NAME alone for the value that it has here, and the flag may be repeated."""
    FILES = auto()
    """NAME=FILE, which stands for the file's text, and the flag may be repeated."""
    NOTHING = auto()
    """Nothing. The flag sets the option to the opposite of its default."""
    ON_OR_OFF = auto()
    """Nothing. The flag has two spellings, as in `--cache/--no-cache`."""


@dataclass(frozen=True)
class Flag:
    """How the command line sets an option."""

    spelling: str
    """The flag's names and the word for its value, as in `--name -n NAME`."""
    group: Group
    help: str
    takes: Takes = Takes.TEXT

    @property
    def names(self) -> list[str]:
        return [word for word in self.spelling.split() if word.startswith("-")]

    @property
    def metavar(self) -> str | None:
        return next((word for word in self.spelling.split() if not word.startswith("-")), None)


class Override(Enum):
    """What happens when a point of a batch, or a clone of a job, sets an option."""

    REPLACES = auto()
    MERGES = auto()
    """The option is a dict, and only the names that are given change."""
    REFUSED = auto()


@dataclass(frozen=True)
class Option:
    """The rules of one option."""

    parse: Parser
    flag: Flag | None = None
    _: KW_ONLY
    in_cache_key: bool
    """Whether it can change a job's result. It has no default, as a mistake gives false hits."""
    in_point: Override = Override.REPLACES
    """`REFUSED` makes it an option of the whole batch."""
    in_clone: Override = Override.REPLACES
    only_commands: bool = False
    """Whether it means nothing to a function."""
    only_batches: bool = False
    """Whether it means nothing to a single job."""
    is_text: bool = False
    """Whether a batch file's `2024` is text here, and not a number."""
    holds_objects: bool = False
    """Whether it holds the submitter's own objects, which are not stored and cannot be in files."""
    concerns_workers: bool = True
    """Whether a worker must know it in order to run the job."""
