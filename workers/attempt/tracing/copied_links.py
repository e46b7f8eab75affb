"""Warns of a job's writes to a linked folder of source, which reach only the job's copy."""

from collections.abc import Iterator

from tasks_pkg.model.values.paths import relative_to
from tasks_pkg.project.ignores import JOBYARDIGNORE, is_clutter
from workers.attempt.tracing.trace import Trace
from workers.workspace.project_copy import TreeDiff


def warn_of_writes(trace: Trace, diff: TreeDiff) -> Iterator[str]:
    """Yield a sentence for each copied link under which the job has added or changed anything."""
    if not trace.origin.copied_links:
        return
    names = (diff.added | diff.changed) - trace.workspace.configs.keys()
    written = {name for name in names if not any(map(is_clutter, name.split("/")))}
    for link, original in sorted(trace.origin.copied_links.items()):
        if below := sorted(name for name in written if relative_to(name, link)):
            written.difference_update(below)
            more = f" and {len(below) - 1} more" if len(below) > 1 else ""
            yield (
                f"It changed {below[0]}{more} in its own copy, and not in {original}. That folder "
                "was shipped as source, so what the job wrote there is among its files. To write "
                f"through the link, add the line /{link}/ to {JOBYARDIGNORE}."
            )
