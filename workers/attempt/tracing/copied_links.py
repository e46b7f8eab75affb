"""Warns of a job's writes to a link that was shipped as a copy, which miss the original."""

import os
from collections.abc import Iterator

from tasks_pkg.model.places.paths import relative_to
from tasks_pkg.model.spec import Origin
from tasks_pkg.project.ignores import JOBYARDIGNORE, is_clutter
from workers.workspace.project_copy import TreeDiff
from workers.workspace.workspace import Workspace


def warn_of_writes(origin: Origin, workspace: Workspace, diff: TreeDiff) -> Iterator[str]:
    """Yield a sentence for each copied link under which the job has added or changed anything."""
    names = (diff.added | diff.changed) - workspace.configs.keys()
    for link, original in sorted(origin.copied_links.items()):
        below = {name for name in names if relative_to(name, link)}
        names -= below
        if written := sorted(name for name in below if not any(map(is_clutter, name.split("/")))):
            more = f" and {len(written) - 1} more" if len(written) > 1 else ""
            yield (
                f"It changed {written[0]}{more} in its own copy, and not in {original}. That "
                "folder was shipped as source, so what the job wrote there is among its files. To "
                f"write through the link, add the line /{link}/ to {JOBYARDIGNORE}."
            )
    for name in sorted(names & diff.changed):
        if target := _linked_file(origin, name):
            yield (
                f"It changed {name} in its own copy, and not {target}. A link to a file is "
                "shipped as a copy. To write to the original, use its absolute path."
            )


def _linked_file(origin: Origin, name: str) -> str | None:
    """Return the outside file that a name links to in the original project, if this node has it."""
    link = f"{origin.root}/{name}"
    if not (os.path.islink(link) and os.path.isfile(link)):
        return None
    target = os.path.realpath(link)
    return None if relative_to(target, origin.root) else target
