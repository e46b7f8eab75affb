"""Guesses from the text of a job's shell scripts what they did, since a shell leaves no notes."""

import os
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from tasks_pkg.runtime.protocol import Launch

_WORD = re.compile(r"[\w./+-]{1,4000}")
_WRITTEN = re.compile(r"(?:(?<!>)>(?!>)|\bmkdir +-p )\s*[\w./+-]+")
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)
_TESTED = re.compile(r"""(?:\[|\btest|&&|\|\||-[ao]) +(?:! +)?-[defrsx] +["']?([\w./+-]+)""")
_COMMAND_START = r"(?:^|[;&|({`]|\b(?:if|then|else|do) )\s*"
_READ = re.compile(
    rf"{_COMMAND_START}(?:cat|source|\.|head|tail|grep|stat|ls) ([^\n;&|)`>]+)|(?<!<)< *(\S+)",
    re.MULTILINE,
)
_ENTERED = re.compile(rf"""{_COMMAND_START}cd +["']?([\w./+-]+)""", re.MULTILINE)
_PYTHON_WITHOUT_TRACER = re.compile(
    r"\bPYTHONPATH=(?!\S*\$\{?PYTHONPATH)|\bunset +PYTHONPATH|\bpython[\d.]* +-[BbOPsu]*[EI]"
)


class ShellText:
    """Holds a job's shell line and the shell scripts that it has read."""

    def __init__(self, launch: Launch, root: Path, used: Iterable[str]) -> None:
        """`used` has the names of the project's files that the job has read."""
        paths = [root / name for name in used if name.endswith((".sh", ".bash", "Makefile"))]
        texts = [path.read_text(errors="replace") for path in paths if path.is_file()]
        match launch.argv:
            case [shell, "-c", line, *_] if shell.endswith("sh"):
                texts.append(line)
        self._text = "\n".join(texts)
        self._command = " ".join(launch.argv or [])
        self.folders = frozenset({launch.cwd, *(str(path.parent) for path in paths)})
        """The folders from which a relative path is most likely to start."""

    def words(self) -> set[str]:
        """Return every word that could be a path, except those that are only written to."""
        return set(_WORD.findall(_WRITTEN.sub(" ", self._text)))

    def arguments(self) -> list[str]:
        """Return the words of the job's own command that could be paths."""
        return _WORD.findall(self._command)

    def sought_paths(self) -> list[str]:
        """Return the absolute paths that `[ -f name ]`, `cat name` and the like could mean."""
        text = _COMMENT.sub("", self._text)
        operands = " ".join(chain.from_iterable(_READ.findall(text)))
        words = [*_TESTED.findall(text), *_WORD.findall(operands)]
        folders = ["", *_ENTERED.findall(text)]
        return self.paths_of(os.path.join(folder, word) for folder in folders for word in words)

    def paths_of(self, words: Iterable[str]) -> list[str]:
        return [os.path.join(folder, word) for word in words for folder in self.folders]

    def hides_python(self) -> bool:
        """Return whether it starts a Python in a way that keeps out Jobyard's `sitecustomize`."""
        return _PYTHON_WITHOUT_TRACER.search(f"{self._command}\n{self._text}") is not None
