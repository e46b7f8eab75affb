"""Splits a job's raw output into lines, and reduces progress bars to their last state."""

import re

from tasks_pkg.model.values import limits

_MAX_OPEN_LINE = 64 * 1024

_REDRAWN_LINE = re.compile(rb"^[^\n\r]*\r[^\n]*", re.MULTILINE)
_FIRST_WORD = re.compile(rb"[A-Za-z]+|(?=\d)")
_UP_AND_BACK = re.compile(rb"(?:\x1b\[A)+\n+")


class Lines:
    """Splits one stream into lines. The last stays open, as a progress bar may redraw it."""

    def __init__(self) -> None:
        self._open = b""

    @property
    def open_line(self) -> bytes:
        """The unfinished last line, as it looks now."""
        return _settle(self._open)

    def feed(self, data: bytes) -> bytes:
        """Take more output, and return the text that is now final."""
        data = self._open + data
        if b"\x1b[A" in data:  # Nested bars step down a line and up again for every update.
            data = _UP_AND_BACK.sub(b"\r", data)
        end = data.rfind(b"\n") + 1
        final, self._open = data[:end], data[end:]
        if b"\r" in final:
            final = _REDRAWN_LINE.sub(lambda match: _settle(match[0]), final)
        if b"\r" in self._open:
            drawn, _, drawing = self._open.rpartition(b"\r")
            self._open = b"\r".join([*_drawings(drawn), drawing])
        if len(self._open) > _MAX_OPEN_LINE:
            final, self._open = final + self.open_line, b""
        return final

    def close(self) -> bytes:
        """Finish the open line, and return it."""
        line, self._open = self.open_line, b""
        return line + b"\n" if line else b""

    def close_bar(self) -> bytes:
        """Make a bar final, as a terminal does when the other stream prints below it."""
        return self.close() if b"\r" in self._open else b""


def _drawings(line: bytes) -> list[bytes]:
    """Return the last two states of a redrawn line that were not blank."""
    return [part for part in line.rsplit(b"\r", 8)[-8:] if part.strip()][-2:]


def _settle(line: bytes) -> bytes:
    """Return the last state of a redrawn line.

    If other text, such as an error, has overwritten a bar, the bar is kept above it. The two are
    told apart by their first words.
    """
    if b"\r" not in line:
        return line
    drawings = _drawings(line)
    words = {match and match[0] for match in map(_FIRST_WORD.search, drawings)}
    return b"\n".join(drawings if len(words) > 1 else drawings[-1:])


class LastLine:
    """Keeps a stream's last line that is not blank, or only its two ends if it is too long."""

    def __init__(self) -> None:
        self.text = bytearray()
        self.too_long = False
        self._ended = True

    def feed(self, data: bytes) -> None:
        if body := data.rstrip():
            _, newline, last = body.rpartition(b"\n")
            if newline or self._ended:
                self.text, self.too_long = bytearray(), False
            self.text += last
            self._ended = False
        trailing = data[len(body) :]
        self._ended = self._ended or b"\n" in trailing
        if not self._ended:
            self.text += trailing
        if len(self.text) > limits.JSON_RESULT:
            del self.text[100:-100]
            self.too_long = True
