"""Decides which of this process's classes stands for each class that a pickle has by value.

Its tracker id decides if it can. Otherwise a class of the same name is a guess, which holds if the
two are alike.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from cloudpickle.cloudpickle import _class_setstate, _make_skeleton_class, _make_skeleton_enum

from tasks_pkg.runtime.pickles import tracking
from tasks_pkg.runtime.pickles.likeness import Definition, has_enum_members, is_defined_as
from tasks_pkg.runtime.pickles.rules import Rules

_MAX_CANDIDATES = 20
"""Every job of a sweep may have made a class of the same name."""


@dataclass
class _Guess:
    """Holds a class that may be the one in the pickle, with the pickle's own definition."""

    cls: type
    tracker_id: str
    stored: Definition
    other_candidates: list[type] = field(default_factory=list)


class ClassMatcher:
    """Builds the classes of one pickle, over as many loads as it takes to match them."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._candidates: dict[str, list[type]] = {}
        """The classes that each of cloudpickle's tracker ids may still stand for, best first."""
        self._guesses: dict[type, _Guess] = {}
        self._recognized: dict[str, type] = {}
        self._copies: dict[str, type] = {}
        """The classes that this load has built, because none here matches."""

    def make_class(
        self,
        metaclass: type,
        name: str,
        bases: tuple[Any, ...],
        namespace: dict[str, Any],
        tracker_id: str,
        extra: object,
    ) -> type:
        def copy() -> Any:
            return _make_skeleton_class(metaclass, name, bases, namespace, tracker_id, extra)

        return self._choose(tracker_id, Definition(namespace.get("__module__"), name, bases), copy)

    def make_enum(
        self,
        bases: tuple[Any, ...],
        name: str,
        qualname: str,
        members: dict[str, Any],
        module: str,
        tracker_id: str,
        extra: object,
    ) -> type:
        def copy() -> Any:
            return _make_skeleton_enum(bases, name, qualname, members, module, tracker_id, extra)

        return self._choose(tracker_id, Definition(module, name, bases, members), copy)

    def fill(self, cls: type, state: tuple[dict[str, Any], Any]) -> None:
        """Give a class its members. A result never changes a class that was here before."""
        if guess := self._guesses.get(cls):
            guess.stored = guess.stored._replace(members=state[0])
        elif self._rules.is_call or cls in self._copies.values():
            _class_setstate(cls, state)
            is_at_top = cls.__module__ == "__main__" and cls.__qualname__ == cls.__name__
            if self._rules.is_call and is_at_top:
                vars(sys.modules["__main__"]).setdefault(cls.__name__, cls)

    def confirm(self) -> bool:
        """Return whether every guess was right. Otherwise prepare for another load."""
        wrong = [guess for guess in self._guesses.values() if not self._fits(guess, guess.cls)]
        for guess in wrong:
            self._reject(guess, [cls for cls in guess.other_candidates if self._fits(guess, cls)])
        if wrong:
            self._start_over()
        elif self._rules.is_call:
            for guess in self._guesses.values():
                _class_setstate(guess.cls, (guess.stored.members, {}))
        return not wrong

    def give_up_guessing(self) -> bool:
        """Prepare for another load after one has failed. Return whether a guess may be to blame."""
        guesses = list(self._guesses.values())
        for guess in guesses:
            self._reject(guess, [])
        self._start_over()
        return bool(guesses)

    def _start_over(self) -> None:
        """Forget this load's copies, which may be unfinished or refer to a wrong guess."""
        main = vars(sys.modules["__main__"])
        for tracker_id, copy in self._copies.items():
            tracking.forget(tracker_id)
            if main.get(copy.__name__) is copy:
                del main[copy.__name__]
        self._guesses, self._recognized, self._copies = {}, {}, {}

    def _choose(self, tracker_id: str, stored: Definition, copy: Callable[[], type]) -> type:
        if tracker_id in self._copies:
            return self._copies[tracker_id]
        # Two classes of one pickle are never the same class.
        taken = [cls for cls, guess in self._guesses.items() if guess.tracker_id != tracker_id]
        taken += [cls for other, cls in self._recognized.items() if other != tracker_id]
        taken += self._copies.values()
        if (recognized := _recognize(tracker_id, stored, taken)) is not None:
            return self._recognized.setdefault(tracker_id, recognized)
        if tracker_id not in self._candidates:
            self._candidates[tracker_id] = _namesakes(stored)[:_MAX_CANDIDATES]
        candidates = self._candidates[tracker_id]
        best = next((cls for cls in candidates if cls not in taken), None)
        if best is not None:
            others = [cls for cls in candidates if cls is not best]
            return self._guesses.setdefault(best, _Guess(best, tracker_id, stored, others)).cls
        return self._copies.setdefault(tracker_id, copy())

    def _fits(self, guess: _Guess, cls: type) -> bool:
        if is_defined_as(cls, guess.stored, loaded_as=guess.cls):
            return True
        is_named = cls is _bound_to_name(guess.stored)
        return is_named and has_enum_members(cls, guess.stored) and self._rules.ignores_code()

    def _reject(self, guess: _Guess, remaining: list[type]) -> None:
        self._candidates[guess.tracker_id] = remaining
        if guess.cls is _bound_to_name(guess.stored):
            self._rules.warn(
                f"The class {guess.stored.name} in a job's result is not defined as it is here. "
                "The result keeps its own class, for which isinstance and == are false."
            )


def _bound_to_name(stored: Definition) -> object:
    return getattr(sys.modules.get(stored.module or ""), stored.name, None)


def _recognize(tracker_id: str, stored: Definition, taken: list[type]) -> type | None:
    """Return the class that has this id, or that was submitted with the same definition."""
    known, bound = tracking.class_with(tracker_id), _bound_to_name(stored)
    if known is not None and (known is bound or known.__qualname__ != stored.name):
        return known
    same = [
        cls
        for cls in _namesakes(stored)
        if tracking.has_definition_of(cls, tracker_id) and cls not in taken
    ]
    # When a notebook's cell runs again, its new class replaces the one that has the id.
    return next(iter(same), None) if known is None or bound in same else known


def _namesakes(stored: Definition) -> list[type]:
    """Return the class that has this name now, and then those sent or loaded, newest first."""
    namesakes = dict.fromkeys(
        cls
        for cls in (_bound_to_name(stored), *tracking.newest_first())
        if isinstance(cls, type) and (cls.__module__, cls.__name__) == (stored.module, stored.name)
    )
    return list(namesakes)
