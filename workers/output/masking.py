"""Hides the values of secrets in what a job prints and reports."""

import json
import os
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

from tasks_pkg.model.values import limits

STARS = b"***"

_JSON_TEXT_OR_NUMBER = re.compile(r'"(?:\\.|[^"\\])*"|-?\d[\d.eE+-]*')
_SHORTEST_LINE = 8
"""A shorter line of a secret, such as a bracket of a JSON key file, gives nothing away."""


class Mask:
    """Replaces some values with stars, also as Python, JSON and URLs write them."""

    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {os.fsencode(form) for secret in secrets for form in _forms_of(secret)}
        self._forms = sorted(forms, key=len, reverse=True)
        self._initials = {form[0] for form in forms}
        self._pattern = re.compile(b"|".join(map(re.escape, self._forms))) if forms else None

    def is_in(self, data: bytes) -> bool:
        return bool(self._pattern and self._pattern.search(data))

    def hide(self, data: bytes) -> bytes:
        return self._pattern.sub(STARS, data) if self._pattern else data

    def hide_in_text(self, text: str) -> str:
        return self.hide(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")

    def hide_in_json(self, text: str) -> str:
        """Hide secrets in a JSON document, which stays valid even if one of them is a number."""
        if not self.is_in(text.encode()):
            return text

        def hidden(token: re.Match[str]) -> str:
            if not self.is_in(token[0].encode()):
                return token[0]
            return json.dumps(self.hide_in_text(str(json.loads(token[0]))))

        return _JSON_TEXT_OR_NUMBER.sub(hidden, text)

    def undecided_from(self, data: bytes) -> int:
        """Return where the end of some output starts to look like the beginning of a secret."""
        if not self._pattern:
            return len(data)
        start = max(0, len(data) - len(self._forms[0]) + 1)
        ends = (data[index:] for index in range(start, len(data)) if data[index] in self._initials)
        beginnings = (end for end in ends if any(form.startswith(end) for form in self._forms))
        undecided = len(data) - len(next(beginnings, b""))
        # A whole secret must not be cut in two.
        for match in self._pattern.finditer(data):
            if match.start() < undecided < match.end():
                return match.start()
        return undecided


class MaskedStream:
    """Masks output that arrives in pieces, which may end in the middle of a secret."""

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        """Take more output, and return what can now be shown."""
        data = self._held + data
        cut = self._mask.undecided_from(data)
        self._held = data[cut:]
        return self._mask.hide(data[:cut])

    def close(self) -> bytes:
        """Return what was held back."""
        held, self._held = self._held, b""
        return self._mask.hide(held)


def _forms_of(secret: str) -> set[str]:
    value = secret.strip()
    lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= _SHORTEST_LINE]
    raw = os.fsencode(value)
    forms = {value, *lines, repr(value)[1:-1], json.dumps(value)[1:-1]}
    forms |= {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    return {form for form in forms if len(form) >= limits.SHORTEST_SECRET}
