"""Finds out why the embedded pool does not work, from its folder and without its server."""

from tasks_pkg.local.layout import Layout
from tasks_pkg.model.values.text import printable

_LOG_TAIL_LINES = 4


def log_tails(layout: Layout) -> str:
    """Return the last lines of each of the pool's logs, to end an error message with."""
    service_logs = [layout.log(name) for name in ("redis", "worker", "monitor")]
    text = ""
    for log in (layout.daemon_log, *service_logs):
        if not log.exists():
            continue
        if lines := log.read_text(errors="replace").splitlines()[-_LOG_TAIL_LINES:]:
            text += f"\n{log} ends:\n  " + "\n  ".join(lines)
    return printable(text)
