"""What the readers of the different kinds of batch file have in common."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tasks_pkg.model.errors import InvalidInput, suggest
from tasks_pkg.model.options import OPTIONS, Options, named
from tasks_pkg.model.sweeps.points import Point
from tasks_pkg.model.targets.commands import Line
from tasks_pkg.model.values.documents import Document, Place

FILE_OPTIONS = [name for name, option in OPTIONS.items() if not option.holds_objects]


class BatchPlan(NamedTuple):
    """What a batch file asks for."""

    command: Line | None
    options: dict[str, Any]
    points: list[Point]
    warnings: Sequence[str] = ()
    """These name what the file asks for and will not get."""


class Reader:
    """Checks the values of a document, and gives each error the place of its value."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.warnings: list[str] = []

    @contextlib.contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """Give any `InvalidInput` that is raised in the context this place."""
        try:
            yield
        except InvalidInput as error:
            raise self.document.error_at(place, str(error)) from None

    def spellings(
        self, mapping: Mapping[str, Any], names: list[str], place: Place
    ) -> dict[str, str]:
        """Return how a mapping spells each of `names` that it has, and refuse any other key."""
        spellings: dict[str, str] = {}
        for key in mapping:
            name = key.strip().lower().replace("-", "_").replace(" ", "_")
            with self.at(*place, key):
                if name == "after":
                    raise InvalidInput("after cannot be set in a file. Use the flag --after.")
                if name not in names:
                    raise InvalidInput(f"there is no key {key!r}. {suggest(name, names)}")
                if name in spellings:
                    raise InvalidInput(f"{key!r} is also given as {spellings[name]!r}. Keep one.")
            spellings[name] = key
        return spellings

    def options(self, given: Any, place: Place) -> dict[str, Any]:
        """Check a mapping of options, and return it with the options' own names."""
        with self.at(*place):
            given = named({} if given is None else given, "options")
        options = {}
        for name, key in self.spellings(given, FILE_OPTIONS, place).items():
            value = given[key]
            options[name] = str(value) if OPTIONS[name].is_text and type(value) is int else value
            with self.at(*place, key):
                Options().updated({name: options[name]})
        return options

    def warn_of_other_keys(
        self, mapping: Mapping[str, Any], honoured: Sequence[str], reasons: Mapping[str, str]
    ) -> None:
        """Name each key that is not `honoured`, with its reason if it is among the known ones."""
        for key in mapping:
            if key not in honoured:
                reason = reasons.get(key) or f"It is not known. {suggest(key, honoured)}"
                self.warnings.append(f"The key {key!r:.80} is ignored. {reason}")
