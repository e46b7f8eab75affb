"""Rewrites the paths in a command that was written on Windows, for the Linux node that runs it.

Other text may have backslashes too, as a regular expression does, and stays as it is.
"""

import os
import re
from pathlib import PureWindowsPath
from typing import Any

from tasks_pkg.model.places.paths import is_absolute, relative_to, to_posix
from tasks_pkg.model.targets.commands import Line

_NAME = re.compile(r"([\w.-]+=)?")
_FROM_HERE = re.compile(r"\.\.?\\[\w .,={}\\-]*")


def line_for_linux(line: Line, root: str) -> Line:
    """Return a command with its words rewritten. A shell line is for the node's shell as it is."""
    if isinstance(line, str):
        return line
    program, *words = line
    return _program(program, root), *(value_for_linux(word, root) for word in words)


def value_for_linux(value: Any, root: str) -> Any:
    """Rewrite a word or a parameter that is a path, alone or as in --config=PATH."""
    if isinstance(value, list):
        return [value_for_linux(item, root) for item in value]
    if not isinstance(value, str):
        return value
    path = _NAME.sub("", value, count=1)
    return value.removesuffix(path) + _path(path, root)


def _program(word: str, root: str) -> str:
    """Return only the name of one of Windows' own programs, for the job to find on its PATH."""
    path = PureWindowsPath(word)
    if path.suffix.lower() == ".exe" or (path.parent.name == "Scripts" and not path.suffix):
        return path.stem
    return _path(word, root)


def _path(text: str, root: str) -> str:
    if is_absolute(text):
        # A worker finds the project's root in the text, so that must have one spelling.
        if (relative := relative_to(text, root)) is None:
            return text
        return to_posix(root) if relative == "." else f"{to_posix(root)}/{relative}"
    is_path = "\\" in text and (_FROM_HERE.fullmatch(text) or os.path.exists(text))
    return to_posix(text) if is_path else text
