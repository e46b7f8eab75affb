"""Refuses a batch file with too many points, before they are read into memory.

The parsers build every value before they return, which takes many times the file's size.
"""

import itertools
import re
from collections.abc import Iterable

from tasks_pkg.model.values import limits
from tasks_pkg.model.values.documents import Malformed

# A text that is never closed matches too. Otherwise each quote in it would start another search.
_QUOTED = r'"(?:[^"\\\n]+|\\.)*+"?'
_TOKEN_PATTERNS = (
    r'"""(?:[^"\\]+|\\.|"(?!""))*+"{0,5}',
    r"'''(?:[^']+|'(?!''))*+'{0,5}",
    _QUOTED,
    r"'[^'\n]*'?",
    r"#[^\n]*",
    rf"""\{{(?:[^][{{}}"'#]+|(?!"{{3}}){_QUOTED})*+\}}""",  # A plain point is skipped in one step.
    r"(?P<open>[\[{])",
    r"(?P<close>[\]}])",
    r"(?P<comma>,(?!(?:\s|#[^\n]*)*+\]))",  # TOML allows a comma after the last item.
)
_TOKEN = re.compile("|".join(_TOKEN_PATTERNS), re.DOTALL)
_TOML_POINT = re.compile(r"""(?im)^[ \t]*\[\[[ \t]*["']?points["']?[ \t]*\]\]""")


def refuse_too_many(points: Iterable[object]) -> None:
    """Refuse more points than a batch may have, without keeping any of them."""
    if any(True for _ in itertools.islice(points, limits.BATCH_JOBS, None)):
        raise _too_many("points")


def refuse_many_toml_tables(text: str) -> None:
    """Refuse TOML that has too many `[[points]]`."""
    refuse_too_many(_TOML_POINT.finditer(text))


def refuse_long_lists(text: str) -> None:
    """Refuse JSON or TOML with a list, of points or of an axis, that no batch has room for."""
    if text.count(",") < limits.BATCH_JOBS:
        return
    items = [1]  # The count so far in each bracket that is open.
    for token in _TOKEN.finditer(text):
        if token.lastgroup == "open":
            items.append(1)
        elif token.lastgroup == "close" and len(items) > 1:
            items.pop()
        elif token.lastgroup == "comma":
            items[-1] += 1
            if items[-1] > limits.BATCH_JOBS:
                raise _too_many("items in one list")


def _too_many(what: str) -> Malformed:
    most = f"{limits.BATCH_JOBS:,}"
    return Malformed(
        f"it has more than {most} {what}, and a batch may have {most} points. "
        "Take a sample, or use several files."
    )
