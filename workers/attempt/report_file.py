"""Reads the report that a job's process leaves when it ends."""

import contextlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import BinaryIO

from tasks_pkg.runtime.wire import messages
from tasks_pkg.runtime.wire.protocol import Report


@dataclass(frozen=True)
class ReportFile:
    """Holds a report, and its open file, which is positioned at the pickled result or exception."""

    report: Report
    file: BinaryIO
    pickle_size: int

    def read_pickle(self) -> bytes:
        """Return the pickle. This moves the file's position, so it works only once."""
        return self.file.read(self.pickle_size)


def open_report(paths: Iterable[str], cleanup: contextlib.ExitStack) -> ReportFile | None:
    """Open the first of these files that holds a whole report, until `cleanup` ends."""
    for path in paths:
        with contextlib.suppress(FileNotFoundError, messages.BadMessage):
            file = cleanup.enter_context(open(path, "rb", buffering=0))  # noqa: SIM115
            # The fallback is in a folder that every user can write to.
            if os.fstat(file.fileno()).st_uid == os.geteuid():
                message, pickle_size = messages.read_with_attachment(file)
                return ReportFile(Report(*message.body), file, pickle_size)
    return None
