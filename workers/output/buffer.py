"""An attempt's log and metrics: taken in without waiting, and sent on by a thread of their own."""

import contextlib
import os
import threading
from collections.abc import Mapping

from tasks_pkg.files.uploads import Uploads
from tasks_pkg.model.errors import PoolFull, PoolUnreachable
from tasks_pkg.model.metrics import Curves
from tasks_pkg.model.record import Record
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.text import one_line, printable
from tasks_pkg.model.values.units import KB, MB
from tasks_pkg.store.attempts.writer import AttemptWriter, LogText, OutputDelta, Superseded
from workers.output.lines import LastLine, Lines
from workers.output.patterns import Patterns
from workers.output.stages import Stages

STDOUT, STDERR = 0, 1

SEND_PERIOD = 0.2
_LIVE_TAIL = 1 * MB
_KEPT_TAIL = 32 * KB


class OutputBuffer:
    def __init__(self, record: Record, writer: AttemptWriter, uploads: Uploads, file: str) -> None:
        self._writer = writer
        self._uploads = uploads
        self._path = file
        self._file: int | None = None
        self._streams = (Lines(), Lines())
        self._patterns = Patterns(record.spec.options.metrics, self.note)
        self._number = len(record.state.attempts)
        self.stages = Stages()
        self._curves = Curves(record.curves, record.step)
        self.last_lines = (LastLine(), LastLine())

        self._lock = threading.RLock()
        self._size = self._sent = self._tail_start = 0
        self._sent_open_line = b""
        self._sent_step = record.step
        self._disk_error: OSError | None = None
        self._closing = threading.Event()
        self._sender: threading.Thread | None = None

    def output(self, stream: int, data: bytes) -> None:
        with self._lock:
            final = self._streams[stream].feed(data)
            if final.endswith(b"\n"):
                self._take(1 - stream, self._streams[1 - stream].close_bar())
            self._take(stream, final)

    def end_output(self) -> None:
        with self._lock:
            for stream, lines in enumerate(self._streams):
                self._take(stream, lines.close())

    def note(self, text: str) -> None:
        """Add a line of our own."""
        with self._lock:
            self._append(f"jobyard: {printable(text)}\n".encode())

    def log(self, step: float | None, values: Mapping[str, float]) -> None:
        with self._lock:
            self._curves.log(step, _named_safely(values))

    def conclude(self, values: Mapping[str, float], *, unless_logged: bool) -> None:
        with self._lock:
            known = self._curves.curves if unless_logged else {}
            self._curves.conclude(
                {name: value for name, value in _named_safely(values).items() if name not in known}
            )

    def ending(self) -> str:
        """The last few thousand characters."""
        start = max(0, self._size - 4 * KB)
        return self._read(start, self._size).decode(errors="replace")

    def keep_sending(self) -> None:
        """Begin sending in the background. A job that ends sooner never needs the thread."""
        if self._sender is None:
            self._sender = threading.Thread(target=self._send_until_closed, daemon=True)
            self._sender.start()

    def final_delta(self) -> OutputDelta:
        """What is left to send, which goes with the outcome."""
        self._stop_sending()
        if self._curves.overflowed:
            self.note(f"Only the first {limits.METRIC_NAMES:,} names of metrics were kept.")
        if timed := self.stages.timed():
            self._writer.write_stages(self._number, timed)
        return self._take_delta(tail_limit=2 * _KEPT_TAIL)

    def close(self) -> None:
        self._stop_sending()
        if self._file is not None:
            os.close(self._file)

    def _stop_sending(self) -> None:
        self._closing.set()
        if self._sender:
            self._sender.join()

    def _take(self, stream: int, text: bytes) -> None:
        if not text:
            return
        self._append(text)
        self.last_lines[stream].feed(text)
        if self._patterns:
            for line in text.splitlines():
                self._curves.log(*self._patterns.read(line))

    def _append(self, text: bytes) -> None:
        try:
            if self._file is None:
                self._file = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            self._size += os.pwrite(self._file, text, self._size)
        except OSError as error:
            self._disk_error = error

    def _read(self, start: int, end: int) -> bytes:
        return b"" if self._file is None else os.pread(self._file, end - start, start)

    def _send_until_closed(self) -> None:
        # Whatever stops this thread meets the supervisor too, when it sends the rest.
        with contextlib.suppress(Superseded, PoolUnreachable, PoolFull):
            while True:
                if (delta := self._take_delta(_LIVE_TAIL)) != OutputDelta():
                    self._writer.append_output(delta)
                if self._closing.wait(SEND_PERIOD):
                    return

    def _take_delta(self, tail_limit: int) -> OutputDelta:
        with self._lock:
            size, step, metrics = self._size, self._curves.step, self._curves.take()
            open_line = b"\n".join(filter(None, (each.open_line for each in self._streams)))
        delta = OutputDelta(None, None if step == self._sent_step else step, metrics)
        self._sent_step = step
        start, part = self._sent, None
        if size - self._tail_start > tail_limit:
            try:
                with open(self._path, "rb") as file:
                    file.seek(self._tail_start)
                    part = self._uploads.put(file, size - _KEPT_TAIL - self._tail_start, "part")
                start = self._tail_start = size - _KEPT_TAIL
            except OSError as error:
                self._disk_error, size = error, self._sent
        if self._disk_error:
            open_line = f"jobyard: Some output is lost: {self._disk_error}\n".encode() + open_line
        if part or size > start or open_line != self._sent_open_line:
            delta = delta._replace(log=LogText(start, self._read(start, size), open_line, part))
            self._sent, self._sent_open_line = size, open_line
        return delta


def _named_safely(values: Mapping[str, float]) -> Mapping[str, float]:
    if all(name.isprintable() and len(name) <= 200 for name in values):
        return values
    return {one_line(name, 200): value for name, value in values.items()}
