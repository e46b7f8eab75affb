"""Finds the other paths by which a submitter may know the project's root, through links."""

import os
import sys

from tasks_pkg.model.places import systems


def aliases_of(root: str) -> tuple[str, ...]:
    """Return the root as it is reached from the shell's folder, the home and the main script.

    Those are where the paths that users write come from. No other path is resolved, because it may
    lead to data on a disk that is slow or not mounted here.
    """
    if systems.IS_WINDOWS:
        return ()
    script = getattr(sys.modules["__main__"], "__file__", None) or ""
    starts = os.environ.get("PWD", ""), os.path.expanduser("~"), os.path.dirname(script)
    paths = (
        os.path.normpath(os.path.join(start, os.path.relpath(root, os.path.realpath(start))))
        for start in filter(os.path.isabs, starts)
    )
    others = (path for path in dict.fromkeys(paths) if path != root)
    return tuple(path for path in others if os.path.realpath(path) == root)
