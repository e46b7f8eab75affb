"""Puts the digest of a class's definition into the id by which cloudpickle tracks the class.

A job hands that id back unchanged with its result. So a later process can recognize its own class
there, although the job has moved the paths in it and changed its attributes.
"""

import contextlib
import uuid

from cloudpickle.cloudpickle import _DYNAMIC_CLASS_TRACKER_BY_CLASS as _IDS
from cloudpickle.cloudpickle import _DYNAMIC_CLASS_TRACKER_BY_ID as _CLASSES
from cloudpickle.cloudpickle import _DYNAMIC_CLASS_TRACKER_LOCK as _LOCK

from tasks_pkg.cache.hashing import Alias, Unhashable, digest
from tasks_pkg.cache.hashing.definitions import is_pickled_by_value


def track(cls: type, alias: Alias) -> None:
    """Give a class that is about to be sent by value its id, unless it has one."""
    if not is_pickled_by_value(cls) or cls in _IDS:
        return
    with contextlib.suppress(Unhashable):
        tracker_id = f"{uuid.uuid4().hex}:{digest(cls, alias)}"
        with _LOCK:
            _CLASSES[_IDS.setdefault(cls, tracker_id)] = cls


def forget(tracker_id: str) -> None:
    with _LOCK:
        _CLASSES.pop(tracker_id, None)


def class_with(tracker_id: str) -> type | None:
    known: type | None = _CLASSES.get(tracker_id)
    return known


def newest_first() -> list[type]:
    """Return the classes that this process has sent or loaded by value."""
    with _LOCK:
        return list(_CLASSES.values())[::-1]


def has_definition_of(cls: type, tracker_id: str) -> bool:
    """Return whether a class was submitted with the same definition as the one with this id."""
    _, _, definition = tracker_id.partition(":")
    return bool(definition) and _IDS.get(cls, "").endswith(f":{definition}")
