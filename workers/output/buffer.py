"""Takes in an attempt's log and metrics without waiting, and sends them on in the background."""

import contextlib
import os
import threading
from collections.abc import Mapping, Sequence

from tasks_pkg.curves.collector import Curves
from tasks_pkg.curves.history import History
from tasks_pkg.files.uploads import Uploads
from tasks_pkg.model.errors import PoolFull
from tasks_pkg.model.logs.patterns import Patterns
from tasks_pkg.model.logs.ranks import of_first_rank
from tasks_pkg.model.metrics import Series, TimedSample
from tasks_pkg.model.record import Stored
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.text import one_line, printable
from tasks_pkg.model.values.units import KB, MB
from tasks_pkg.store.attempts.writer import AttemptWriter, LogText, OutputDelta, Superseded
from workers.output.lines import LastLine, Lines
from workers.output.masking import Mask, MaskedStream
from workers.output.stages import Stages
from workers.pool_errors import POOL_ERRORS

STDOUT, STDERR = 0, 1

SEND_PERIOD = 0.2
_MAX_LIVE_TAIL = 1 * MB
"""While the job runs, Redis holds up to this much of its log."""
_KEPT_TAIL = 32 * KB
"""This much stays in Redis when the rest moves to the file store."""
_MAX_METRIC_NAME = 200


class OutputBuffer:
    """Keeps an attempt's log in the file `path`, and sends the store what is new.

    Any thread may add to the log. `stages`, `last_lines`, and starting and ending the sending
    belong to the attempt's thread.
    """

    def __init__(
        self,
        writer: AttemptWriter,
        uploads: Uploads,
        path: str,
        *,
        attempt_number: int,
        patterns: Mapping[str, str],
        curves: Curves,
        mask: Mask,
    ) -> None:
        self.mask = mask
        self._writer = writer
        self._uploads = uploads
        self._path = path
        self._attempt_number = attempt_number
        self.stages = Stages(mask)
        self.last_lines = (LastLine(), LastLine())
        self._sender: threading.Thread | None = None
        self._closing = threading.Event()

        self._lock = threading.RLock()
        """Guards the next seven fields. It is never held during a call to the store."""
        self._masked = (MaskedStream(mask), MaskedStream(mask))
        self._streams = (Lines(), Lines())
        self._patterns = Patterns(patterns, self.note)
        self._curves = curves
        self._file: int | None = None
        self._size = 0
        self._disk_error: OSError | None = None

        self._sending = threading.Lock()
        """Guards the fields below while the job runs. Later only the attempt's thread uses them."""
        self._sent_size = 0
        self._sent_open_line = b""
        self._sent_step = curves.step
        self._refused: OutputDelta | None = None
        """What a full Redis did not take. Nothing newer is sent before it."""
        self._tail_start = 0
        """The log up to here has moved from Redis to the file store."""

    def feed(self, stream: int, data: bytes) -> bytes:
        """Take in what the job has written to `STDOUT` or `STDERR`, and return it masked."""
        with self._lock:
            masked = self._masked[stream].feed(data)
            self._feed_masked(stream, masked)
        return masked

    def end_output(self) -> None:
        """Finish the lines that the job has left open."""
        with self._lock:
            for stream, lines in enumerate(self._streams):
                self._feed_masked(stream, self._masked[stream].close())
                self._add_output(stream, lines.close())

    def note(self, text: str) -> None:
        """Add a line of our own to the log."""
        with self._lock:
            self._append(self.mask.hide(f"jobyard: {printable(text)}\n".encode()))

    def note_output(self, text: str) -> None:
        """Add whole lines that one of our own tools has printed. No metric is read from them."""
        with self._lock:
            self._append(self.mask.hide(text.encode()))

    def log(self, step: float | None, values: Mapping[str, float]) -> None:
        """Add a point to some metrics."""
        with self._lock:
            self._curves.log(step, self._with_safe_names(values))

    def log_series(self, name: str, series: Series, samples: Sequence[TimedSample]) -> None:
        """Add points that one of the job's own loggers has written."""
        [name] = self._with_safe_names({name: 0})
        with self._lock:
            self._curves.log_series(name, series, samples)

    def rewind(self, name: str, step: float, stored_history: History) -> None:
        """Drop the points that an earlier attempt's logger wrote, from `step` on."""
        with self._lock:
            self._curves.rewind(name, step, stored_history)

    def log_final(self, values: Mapping[str, float], *, unless_logged: bool) -> None:
        """Record the numbers in the job's result as metrics, or only those with new names."""
        with self._lock:
            skipped = self._curves.logged_names() if unless_logged else ()
            named = self._with_safe_names(values)
            self._curves.conclude({name: named[name] for name in named if name not in skipped})

    def tail(self, size: int = 4 * KB) -> str:
        """Return the last `size` bytes of the log, as text."""
        with self._lock:
            return self._read(max(0, self._size - size), self._size).decode(errors="replace")

    def start_sending(self) -> None:
        """Start the sender's thread, if it has not started. A very short job never needs it."""
        if self._sender is None:
            self._sender = threading.Thread(
                target=self._send_until_closed, name="output-sender", daemon=True
            )
            self._sender.start()

    def send_now(self) -> None:
        """Send the store what is new, without waiting for the sender's next turn."""
        with self._sending:
            delta, self._refused = self._refused or self._take_delta(_MAX_LIVE_TAIL), None
            if delta.log or delta.metrics or delta.step is not None:
                try:
                    self._writer.append_output(delta)
                except PoolFull:
                    self._refused = delta

    def final_delta(self) -> OutputDelta:
        """Stop sending, write the stages' times, and return the output that is still unsent."""
        self._stop_sending()
        if self._refused:
            self._writer.append_output(self._refused, is_last=True)
        if self._curves.overflowed:
            self.note(f"Only the first {limits.METRIC_NAMES:,} names of metrics were kept.")
        if stages := self.stages.timed():
            self._writer.write_stages(self._attempt_number, stages)
        return self._take_delta(max_tail=2 * _KEPT_TAIL)

    def close(self) -> None:
        self._stop_sending()
        if self._file is not None:
            os.close(self._file)

    def _stop_sending(self) -> None:
        self._closing.set()
        if self._sender:
            self._sender.join()

    def _feed_masked(self, stream: int, data: bytes) -> None:
        other = STDERR if stream == STDOUT else STDOUT
        final = self._streams[stream].feed(data)
        if final.endswith(b"\n"):
            self._add_output(other, self._streams[other].close_bar())
        self._add_output(stream, final)

    def _add_output(self, stream: int, text: bytes) -> None:
        if not text:
            return
        self._append(text)
        self.last_lines[stream].feed(of_first_rank(text) if stream == STDOUT else text)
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
        # The supervisor meets the same error when it sends the rest, and deals with it.
        with contextlib.suppress(Superseded, *POOL_ERRORS):
            while True:
                self.send_now()
                if self._closing.wait(SEND_PERIOD):
                    return

    def _take_delta(self, max_tail: int) -> OutputDelta:
        """Return what is new since the last call, and count it as sent."""
        with self._lock:
            size, step, metrics = self._size, self._curves.step, self._curves.take()
            open_line = b"\n".join(filter(None, (lines.open_line for lines in self._streams)))
        new_step = None if step == self._sent_step else step
        self._sent_step = step
        return OutputDelta(self._take_log(size, open_line, max_tail), new_step, metrics)

    def _take_log(self, size: int, open_line: bytes, max_tail: int) -> LogText | None:
        start, part = self._sent_size, None
        if size - self._tail_start > max_tail:
            try:
                part = self._upload_part(end=size - _KEPT_TAIL)
                start = self._tail_start = size - _KEPT_TAIL
            except OSError as error:
                size = self._sent_size
                with self._lock:
                    self._disk_error = error
        with self._lock:
            disk_error = self._disk_error
        if disk_error:
            open_line = f"jobyard: Some output is lost: {disk_error}\n".encode() + open_line
        if not part and size <= start and open_line == self._sent_open_line:
            return None
        self._sent_size, self._sent_open_line = size, open_line
        return LogText(start, self._read(start, size), open_line, part)

    def _upload_part(self, end: int) -> Stored:
        with open(self._path, "rb") as file:
            file.seek(self._tail_start)
            return self._uploads.put(file, end - self._tail_start, "part")

    def _with_safe_names(self, values: Mapping[str, float]) -> Mapping[str, float]:
        """Return the values under names that are masked, printable and not too long."""
        if self.mask.is_in("\n".join(values).encode(errors="replace")):
            values = {self.mask.hide_in_text(name): value for name, value in values.items()}
        if all(name.isprintable() and len(name) <= _MAX_METRIC_NAME for name in values):
            return values
        return {one_line(name, _MAX_METRIC_NAME): value for name, value in values.items()}
