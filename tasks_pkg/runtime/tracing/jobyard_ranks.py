"""Starts each line that a rank of a distributed job prints with the rank's number.

Like `sitecustomize`, which imports it, this must suit any Python from 3.8 on, and import little.
"""

from __future__ import annotations

import atexit
import io
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LOG_VARIABLE = "JOBYARD_LOG_PIPES"  # which pipes lead to the job's log

_streams: list[Any] = []
"""They are kept alive, or a job that wraps `sys.stdout.buffer` anew would find that closed."""


def identify(descriptor: int) -> str:
    """Return a word that is the same for every descriptor of one pipe."""
    status = os.fstat(descriptor)
    return f"{status.st_dev}:{status.st_ino}"


def log_variables(stdout: int, stderr: int) -> dict[str, str]:
    """Return the variable that tells a job's processes which pipes lead to its log."""
    return {LOG_VARIABLE: f"{identify(stdout)} {identify(stderr)}"}


def label_output(rank: int) -> None:
    """Label stdout and stderr if they go to the log, and not to a file or to another program."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream and identify(stream.fileno()) in os.environ.get(LOG_VARIABLE, "").split():
            lines = _LabelledLines(stream.fileno(), f"[rank{rank}]: ".encode())
            labelled = io.TextIOWrapper(lines, stream.encoding, stream.errors, write_through=True)
            setattr(sys, name, labelled)
            _streams.append(labelled)
            atexit.register(lines.finish)


class _LabelledLines(io.FileIO):
    """Writes only whole lines, so that those of several ranks are not mixed up."""

    def __init__(self, descriptor: int, label: bytes) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._label = label
        self._unfinished = b""

    def write(self, data: Any) -> int:
        *lines, self._unfinished = (self._unfinished + bytes(data)).split(b"\n")
        for line in lines:
            self._write_all(self._labelled(line) + b"\n")
        return len(data)

    def flush(self) -> None:
        """Show the last state of a progress bar, which has no end of line."""
        _, is_bar, state = self._unfinished.rpartition(b"\r")
        if is_bar and state:
            self._unfinished = b"\r" + state
            self._write_all(self._labelled(self._unfinished))

    def finish(self) -> None:
        if self._unfinished and not self.closed:
            self.write(b"\n")

    def _labelled(self, line: bytes) -> bytes:
        # PyTorch labels its tracebacks itself.
        states = line.split(b"\r")
        return b"\r".join(
            self._label + state if state and not state.startswith(b"[rank") else state
            for state in states
        )

    def _write_all(self, data: bytes) -> None:
        while data:
            data = data[os.write(self.fileno(), data) :]
