"""Guesses from the text of a job's shell scripts what they did, since a shell leaves no notes."""

import contextlib
import os
import re
from collections.abc import Iterable
from itertools import chain, product
from pathlib import Path

from tasks_pkg.model.values.units import KB
from tasks_pkg.project.ignores import is_source
from tasks_pkg.runtime.wire.protocol import Launch

_WORD = re.compile(r"[\w./+-]{1,4000}")
_WRITTEN = re.compile(r"(?:(?<!>)>(?!>)|\bmkdir +-p )\s*[\w./+-]+")
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)
_TESTED = re.compile(r"""(?:\[|\btest|&&|\|\||-[ao]) +(?:! +)?-[defrsx] +["']?([\w./+-]+)""")
_COMMAND_START = r"(?:^|[;&|({`]|\b(?:if|then|else|do|sh -c) )\s*"
_READ = re.compile(
    rf"{_COMMAND_START}(?:cat|source|\.|head|tail|grep|stat|ls) ([^\n;&|)`>]+)|(?<!<)< *(\S+)",
    re.MULTILINE,
)
_ENTERED = re.compile(
    rf"""{_COMMAND_START}(?:cd|make(?: +-\w+)* +-C) +["']?([\w./+-]+)""", re.MULTILINE
)
_VARIABLE_FOLDER = re.compile(r"""(?:\$\w+|[})])"?/""")
_REDIRECTED = re.compile(r""">\s*["']?([\w./+-]+)""")
_SHELL_SUFFIXES = (".sh", ".bash", ".zsh", ".slurm", ".sbatch", ".pbs", ".mk", "akefile")
_SHELL_SHEBANG = re.compile(r"#!.*\b(?:ba|da|k|z)?sh\b")
_NOT_SCRIPTS = (
    *(".py", ".pyc", ".ipynb", ".md", ".rst", ".csv", ".log", ".out"),
    *(".json", ".toml", ".yaml", ".yml", "Dockerfile"),
)
_LARGEST_SCRIPT = 100 * KB
"""This bounds only the files whose names do not mark them as scripts."""


class ShellText:
    """Holds a job's shell line, and the scripts in languages other than Python that it has read."""

    def __init__(
        self, launch: Launch, root: Path, used: Iterable[str], started: Iterable[str]
    ) -> None:
        """`used` has the files that the job has read, and `started` the commands that it ran."""
        texts = {name: _script_text(root / name) for name in used}
        scripts = {
            name: text
            for name, text in texts.items()
            if name.endswith(_SHELL_SUFFIXES) or _SHELL_SHEBANG.match(text)
        }
        lines = [*scripts.values()]
        match launch.argv:
            case [shell, "-c", line, *_] if shell.endswith("sh"):
                lines.append(line)
        self._shell_text = "\n".join(lines)
        self._command = " ".join(launch.argv or [])
        # These need no access time, and may be outside the project.
        texts |= {word: _script_text(Path(launch.cwd, word)) for word in self.arguments()}
        texts |= {"its command": self._command, "a command that it ran": "\n".join(started)}
        self.texts = {place: _COMMENT.sub("", text) for place, text in sorted(texts.items())}
        """All that may have started a program, without comments, by the place where it stands."""
        self.folders = frozenset({launch.cwd, *(str((root / name).parent) for name in scripts)})
        """The folders from which a relative path is most likely to start."""

    def words(self) -> set[str]:
        """Return every word that could be a path, except those that are only written to."""
        return set(_WORD.findall(_WRITTEN.sub(" ", self._shell_text)))

    def arguments(self) -> list[str]:
        """Return the words of the job's own command that could be paths."""
        return _WORD.findall(self._command)

    def sought_paths(self) -> list[str]:
        """Return the absolute paths that `[ -f name ]`, `cat name` and the like could mean."""
        text = _COMMENT.sub("", self._shell_text)
        operands = " ".join(chain.from_iterable(_READ.findall(text)))
        words = {*_TESTED.findall(text), *_WORD.findall(operands)} - {*_REDIRECTED.findall(text)}
        return self._paths_of(words, text)

    def named_paths(self) -> list[str]:
        """Return the absolute paths that any word of a command or a script could mean.

        A variable may stand for the start of a path, as in `$ROOT/tools/run.sh`.
        """
        text = "\n".join(self.texts.values())
        words = set(_WORD.findall(_VARIABLE_FOLDER.sub(" ", text)))
        if "make" in words:
            words.add("Makefile")
        return self._paths_of(words, text)

    def _paths_of(self, words: Iterable[str], text: str) -> list[str]:
        """Return what words could mean, from a starting folder or one that the text enters."""
        entered = {"", *_ENTERED.findall(text)}
        return [os.path.join(*parts) for parts in product(self.folders, entered, words)]


def is_script(path: str) -> bool:
    """Return whether a file is source code, by its name or by its first line."""
    if not os.path.isfile(path):
        return False
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return is_source(os.path.basename(path)) or file.read(2) == b"#!"
    return False


def _script_text(path: Path) -> str:
    """Return the text of a file that could be a script, and otherwise nothing."""
    if path.name.endswith(_NOT_SCRIPTS) or not os.path.isfile(path):
        return ""
    if not path.name.endswith(_SHELL_SUFFIXES) and path.stat().st_size > _LARGEST_SCRIPT:
        return ""
    try:
        data = path.read_bytes()
    except OSError:
        return ""
    # A full search of every data file would hold up the end of the job.
    has_clue = data.startswith(b"#!") or any(clue in data for clue in (b"PYTHONPATH", b"python"))
    return data.decode(errors="replace") if has_clue or is_source(path.name) else ""
