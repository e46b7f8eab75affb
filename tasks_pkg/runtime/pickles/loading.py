"""Loads pickles so that their instances have the classes which this process already has.

cloudpickle sends a script's classes by value, and recognizes one that comes back only in the
process that sent it. In a later run of the script, a cached result would get a copy of its class,
for which `isinstance` and `==` are false. Where cloudpickle does recognize a class, it overwrites
the methods with copies that no longer see the script's globals.
"""

import io
import pickle
import sys
from typing import TYPE_CHECKING, Any, BinaryIO

from tasks_pkg.runtime.pickles.rules import Rules

if TYPE_CHECKING:
    from tasks_pkg.runtime.pickles.classes import ClassMatcher

_CLASS_BUILDERS = {
    "_make_skeleton_class": "make_class",
    "_make_skeleton_enum": "make_enum",
    "_class_setstate": "fill",
}
"""The functions of cloudpickle that a pickle calls, and the matcher's methods that replace them."""
_MOVED_MODULES = {"tasks_pkg.model.points": "tasks_pkg.model.sweeps.points"}
"""A result of Jobyard 0.1 may hold a public class under its earlier path."""


def loads(data: bytes, rules: Rules) -> Any:
    """Return the value of one pickle."""
    return load(io.BytesIO(data), rules, count=1)[0]


def load(file: BinaryIO, rules: Rules, count: int) -> list[Any]:
    """Return the values of the `count` pickles that one pickler has written to a file.

    A class's members come after its first uses. So the file is loaded with a guess at each class,
    and again if a guess turns out to be wrong.
    """
    matcher = None
    while True:
        file.seek(0)
        unpickler = _Unpickler(file, rules, matcher)
        try:
            values = [unpickler.load() for _ in range(count)]
        except Exception:
            if not (unpickler.matcher and unpickler.matcher.give_up_guessing()):
                raise
        else:
            if unpickler.matcher is None or unpickler.matcher.confirm():
                return values
        matcher = unpickler.matcher


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO, rules: Rules, matcher: "ClassMatcher | None") -> None:
        super().__init__(file)
        self._rules = rules
        self._resolved: dict[object, object] = {}
        """What each persistent id stands for. It may hold classes that only this load has."""
        self.matcher = matcher

    def persistent_load(self, reference: Any) -> Any:
        if reference not in self._resolved:
            self._resolved[reference] = (self._rules.resolve or super().persistent_load)(reference)
        return self._resolved[reference]

    def find_class(self, module: str, name: str) -> Any:
        if sys.platform == "win32" and name == "PosixPath" and module.startswith("pathlib"):
            module, name = "pathlib", "Path"  # Windows cannot make a PosixPath.
        module = _MOVED_MODULES.get(module, module)
        if not (name in _CLASS_BUILDERS and module.startswith("cloudpickle")):
            return super().find_class(module, name)
        if self.matcher is None:
            # Most jobs pass no class by value, and are spared this import.
            from tasks_pkg.runtime.pickles.classes import ClassMatcher

            self.matcher = ClassMatcher(self._rules)
        return getattr(self.matcher, _CLASS_BUILDERS[name])
