"""Finds the error that ended a job, among what it and its launchers printed last.

The last line is often not that error. A framework adds a footer, a launcher raises an error of its
own, and the other ranks fail in turn. An earlier traceback may also be one that the job survived.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tasks_pkg.runtime.tracing.sitecustomize import NOTE_SEPARATOR


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


_DECORATION = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|^(\[(rank|default)\d+\]: ?)+", re.MULTILINE)
_IGNORED_BY_PYTHON = re.compile(r"^Exception ignored.*\nTraceback.*\n( .*\n)+.*", re.MULTILINE)
_TORCHRUN_TABLE = re.compile(r"^={20,}\n.* FAILED\n(.*\n)+?={20,}$", re.MULTILINE)
_ERROR = re.compile(r"[\w.<>]*(Error|Exception)\w*(:|$)")
_NAME_AND_MESSAGE = re.compile(r"[A-Za-z_][\w.<>]*(: |:?$)")
_FRAME = re.compile(r' +File "')
_DIRECT_CAUSE = "The above exception was the direct cause"
_HYDRA_FOOTER = "Set the environment variable HYDRA_FULL_ERROR=1"

_CONSEQUENCE = _any_of(
    r"[\w.]*\b(ChildFailedError|ProcessRaisedException|ProcessExitedException)\b",
    r"[\w.]*\b(CalledProcessError|BrokenProcessPool|_?RemoteTraceback|DistNetworkError)\b",
    r"SystemExit: \d+$",
    r"RuntimeError: DataLoader worker .* exited unexpectedly",
    r"\w+: Caught \w+ in .* \d+\.$",
    r".*(Connection (closed|reset) by peer|ncclRemoteError|got signal: 15)",
)
"""These errors only say that another process has failed."""

_NOISE = _any_of(
    # The rest of a traceback.
    r"\s|$|[-=*'\"]+$|(Original )?Traceback \(most|During handling of|-- Process \d+ terminated",
    re.escape(_DIRECT_CAUSE),
    # Advice that follows an error.
    re.escape(_HYDRA_FOOTER),
    r"For simplicity, JAX|CUDA kernel errors might|For debugging consider|Compile with `TORCH_",
    r"Search for `cuda|note: run with `RUST_BACKTRACE",
    # What frameworks and shells print on the way out.
    r"wandb:|\[?(W|E|I)\d{4} |.*: \w*Warning: |.*\d%\|",
    r"g?make(\[\d+\])?: |Execution halted$|Aborted\b|ERROR conda\.|srun: error",
)


class RealError(NamedTuple):
    """Describes the error that ended a job."""

    line: str
    """Its type, and the first line of its message."""
    evidence: str
    """That line, its direct causes, its classes if they are known, and the errors it led to."""
    is_last_word: bool
    """Whether nothing of substance was printed after it."""


def find(log_tail: str, uncaught: str) -> RealError | None:
    """Return the last error in a log that ended a process, unless it only follows from another.

    `uncaught` has the job's notes on the exceptions that none of its code caught.
    """
    lines = _clean(log_tail)
    errors = _error_indexes(lines)
    original = [index for index in errors if not is_consequence(lines[index])]
    if not original:
        return None
    index = original[-1]
    line, later = lines[index], lines[index + 1 :]
    notes = [note for note in uncaught.split(NOTE_SEPARATOR) if line in note]
    is_fatal_to_hydra = any(text.startswith(_HYDRA_FOOTER) for text in _until_error(later))
    is_last_word = is_fatal_to_hydra or all(
        _is_filler(text) or any(text in note for note in notes) for text in later
    )
    if not (notes or is_last_word):
        return None
    classes = [note.partition("\n")[0] for note in notes]
    related = [lines[other] for other in errors if other > index]
    evidence = [line, *_direct_causes(lines, errors, index), *classes, *related]
    return RealError(line, "\n".join(evidence), is_last_word)


def last_words(log_tail: str) -> str:
    """Return the end of a log, from its last line that says something by itself."""
    lines = _clean(log_tail)
    telling = [index for index, line in enumerate(lines) if not _is_filler(line)]
    return "\n".join(lines[telling[-1] if telling else 0 :])


def is_consequence(error: str) -> bool:
    """Return whether an error's first line only says that another process has failed."""
    return _CONSEQUENCE.match(error) is not None


def is_noise(line: str) -> bool:
    return _NOISE.match(line) is not None


def _clean(log_tail: str) -> list[str]:
    text = _DECORATION.sub("", log_tail)
    return _TORCHRUN_TABLE.sub("", _IGNORED_BY_PYTHON.sub("", text)).splitlines()


def _is_filler(line: str) -> bool:
    return is_noise(line) or is_consequence(line)


def _error_indexes(lines: Sequence[str]) -> list[int]:
    """Find the lines that are named like an error, or that end a traceback's frames."""
    indexes, is_in_frames = [], False
    for index, line in enumerate(lines):
        if _ERROR.match(line) or (is_in_frames and _NAME_AND_MESSAGE.match(line)):
            indexes.append(index)
        is_in_frames = line.startswith(" ") and (is_in_frames or bool(_FRAME.match(line)))
    return indexes


def _until_error(lines: Sequence[str]) -> Sequence[str]:
    return lines[: next(iter(_error_indexes(lines)), None)]


def _direct_causes(lines: Sequence[str], errors: Sequence[int], index: int) -> list[str]:
    """Return the errors from which the one at `index` was raised, as with `raise ... from`."""
    causes = []
    for earlier in reversed([other for other in errors if other < index]):
        if not any(line.startswith(_DIRECT_CAUSE) for line in lines[earlier:index]):
            break
        causes.append(lines[earlier])
        index = earlier
    return causes
