"""Finds the error that ended a job, among what it and its launchers printed last.

The last line is often not that error. A framework adds a footer, a launcher raises an error of its
own, and the other ranks fail in turn. An earlier traceback may also be one that the job survived.
"""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from tasks_pkg.runtime.tracing.sitecustomize import NOTE_SEPARATOR


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


_DECORATION = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|^(\[(rank|default)\d+\]: ?)+", re.MULTILINE)
_IGNORED_BY_PYTHON = re.compile(r"^Exception ignored.*\nTraceback.*\n( .*\n)+.*", re.MULTILINE)
_TORCHRUN_TABLE = re.compile(r"^={20,}\n.* FAILED\n(.*\n)+?={20,}$", re.MULTILINE)
_GROUP = re.compile(r"^ +\+ Exception Group Traceback.*\n( +[|+].*\n?)+", re.MULTILINE)
_GROUP_MARGIN = re.compile(r"^ +[|+] ?", re.MULTILINE)
_GROUP_RULE = re.compile(r"^ +\+[-+]+( \S+ -+)?$", re.MULTILINE)
_ERROR = re.compile(r"[\w.<>]*(Error|Exception)\w*(:|$)")
_NAME_AND_MESSAGE = re.compile(r"[A-Za-z_][\w.<>]*(: |:?$)")
_FRAME = re.compile(r' +File "')
_DIRECT_CAUSE = "The above exception was the direct cause"
_WHILE_HANDLING = "During handling of the above exception"
_HYDRA_FOOTER = "Set the environment variable HYDRA_FULL_ERROR=1"
_END_OF_PROCESS = re.compile(r"Process \S+:$")
"""`multiprocessing` prints this above the exception that ends one of its processes."""
_MOST_PARTING_LINES = 5
"""A job that prints more routine lines than this after catching an error has survived it."""
_COMPLAINT = re.compile(r"\S+: (.*: )?(error:|cannot |.*not found$|No such file)")
"""Commands report their errors in this form."""
_TROUBLE = re.compile(
    r"\b(error|fatal|failed|cannot|unable|not?|\w+n't|missing|invalid|unknown|denied|too)\b",
    re.IGNORECASE,
)
_BARE_FAILURE = re.compile(
    r"(error: )?[^:]*\b(failed|exited|not (finish|complete)|(on|at) line)\b[^:]*(: \d+)?$",
    re.IGNORECASE,
)
_ROUTINE_LOG_LINE = re.compile(r".{0,60}\b(INFO|DEBUG)\b")

_LAUNCHERS_REPORT = re.compile(
    r"[\w.]*\b(ChildFailedError|ProcessRaisedException|ProcessExitedException)\b"
)
_EXIT = re.compile(r"SystemExit: \d+$")
_CONSEQUENCE = _any_of(
    _LAUNCHERS_REPORT.pattern,
    _EXIT.pattern,
    r"[\w.]*\b(CalledProcessError|BrokenProcessPool|_?RemoteTraceback|DistNetworkError)\b",
    r"\w*ExceptionGroup: ",
    r"RuntimeError: DataLoader worker .* exited unexpectedly",
    r"\w+: Caught \w+ in .* \d+\.$",
    r".*(Connection (closed|reset) by peer|ncclRemoteError|got signal: 15)",
)
"""These errors only say that another process or task has failed."""

_NOISE = _any_of(
    # The rest of a traceback.
    r"\s|$|[-=*+'\"]+$|(Original )?Traceback \(most|During handling of|-- Process \d+ terminated",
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
    """Describes the last error in a log that ended a process."""

    line: str
    """Its type, and the first line of its message."""
    text: str
    """Its type, and as much of its message as can be told from other output."""
    evidence: str
    """That text, its direct causes, its classes if they are known, and the errors it led to."""
    is_last_word: bool
    """Whether nothing of substance was printed after it."""
    is_superseded: bool = False
    """Whether the job went on, and then failed in another way."""


class _Note(NamedTuple):
    """Describes an exception that nothing caught."""

    classes: list[str]
    lines: list[str]
    """Its traceback, without the exceptions that were being handled when it was raised."""


def find(log_tail: str, uncaught: str, last_on_stderr: str = "") -> RealError | None:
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
    note = next((note for note in _notes(uncaught) if line in note.lines), None)
    is_fatal_to_hydra = any(text.startswith(_HYDRA_FOOTER) for text in _until_error(later))
    message = _message(lines[index:], note, is_fatal_to_hydra=is_fatal_to_hydra)
    own_lines = {*message, *(note.lines if note else ())}
    remarks = [text for text in later if not (_is_filler(text) or text in own_lines)]
    is_last_word = is_fatal_to_hydra or not remarks
    related = [lines[other] for other in errors if other > index]
    last_on_stderr = _DECORATION.sub("", last_on_stderr).strip()

    if not (note or is_fatal_to_hydra):
        # Python prints a traceback without a note only where some code has caught the exception.
        if _is_caught_traceback(lines[:index]) and not _only_report_an_exit(related):
            last = related[-1]
            return None if remarks else RealError(last, last, last, is_last_word=True)
        is_last_on_stderr = last_on_stderr in map(str.strip, message)
        is_only_parting = is_last_on_stderr or all(map(_ROUTINE_LOG_LINE.match, remarks))
        if len(remarks) > (_MOST_PARTING_LINES if is_only_parting else 0):
            return None
    is_superseded = (
        not is_last_word
        and not any(map(_LAUNCHERS_REPORT.match, related))
        and any(
            _COMPLAINT.match(text) or (text.strip() == last_on_stderr and gives_a_reason(text))
            for text in remarks
        )
    )
    whole = "\n".join(message)
    classes = note.classes if note else []
    evidence = "\n".join([whole, *_direct_causes(lines, errors, index), *classes, *related])
    return RealError(line, whole, evidence, is_last_word, is_superseded)


def gives_a_reason(line: str) -> bool:
    """Return whether a line on stderr says what is wrong, and not just that something failed."""
    says_nothing = _is_filler(line) or _ROUTINE_LOG_LINE.match(line) or _BARE_FAILURE.match(line)
    return bool(_TROUBLE.search(line)) and not says_nothing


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
    text = _GROUP.sub(_flatten_group, text)
    return _TORCHRUN_TABLE.sub("", _IGNORED_BY_PYTHON.sub("", text)).splitlines()


def _flatten_group(group: re.Match[str]) -> str:
    """Write the exceptions of a group as plain tracebacks, each a cause of the next."""
    text = _GROUP_MARGIN.sub("", _GROUP_RULE.sub(_DIRECT_CAUSE, group[0]))
    return text.removeprefix("Exception Group ")


def _notes(uncaught: str) -> list[_Note]:
    """Parse the notes, and return the newest first."""
    notes = []
    for note in reversed(uncaught.split(NOTE_SEPARATOR)):
        classes, _, text = note.partition("\n")
        # An exit in an `except` block is how a program ends with the error that it has caught.
        if "SystemExit" not in classes.split():
            text = text.rpartition(f"\n{_WHILE_HANDLING}")[2]
        notes.append(_Note(classes.split(), _clean(text)))
    return notes


def _message(lines: Sequence[str], note: _Note | None, *, is_fatal_to_hydra: bool) -> list[str]:
    """Return the lines of the error with which `lines` starts."""
    first, rest = lines[0], lines[1:]
    if note:
        rest = note.lines[len(note.lines) - note.lines[::-1].index(first) :]
    elif not is_fatal_to_hydra:
        rest = rest[: 1 if first.endswith(":") else 0]
    # Unlike other filler, an indented or empty line may be part of a message.
    rest = list(takewhile(lambda line: not (line[:1].strip() and _is_filler(line)), rest))
    return [first, *filter(str.strip, rest)]


def _is_caught_traceback(before: Sequence[str]) -> bool:
    """Return whether lines end with Python's frames, and not those that end a child process."""
    frames = list(takewhile(lambda line: line.startswith(" "), reversed(before)))
    heading = before[: len(before) - len(frames)][-2:]
    return any(map(_FRAME.match, frames)) and not any(map(_END_OF_PROCESS.match, heading))


def _only_report_an_exit(errors: Sequence[str]) -> bool:
    """Return whether errors, if there are any, cannot be a failure of their own."""
    return any(map(_LAUNCHERS_REPORT.match, errors)) or all(map(_EXIT.match, errors))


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
