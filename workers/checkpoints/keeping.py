"""Chooses which of the files that a job leaves are kept."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from tasks_pkg.model.record import JobFile
from workers.checkpoints.file_rules import FileRules
from workers.checkpoints.settling import is_as_large, series_of
from workers.workspace.job_files import Choice
from workers.workspace.whole_files import is_log
from workers.workspace.workspace import Workspace

_MAX_CHECKPOINTS_NAMED = 5

CutShort = Mapping[str, bool]
"""The paths that a job had open for writing when we signalled it.

The value is true if the signal ended the writer, and false if it may have gone on to finish.
"""


def choose_after_completion(rules: FileRules, workspace: Workspace) -> Choice:
    return Choice(_with_linked_files(rules, workspace, rules.is_output))


def choose_after_interruption(
    rules: FileRules,
    workspace: Workspace,
    stored: Mapping[str, JobFile],
    cut_short: CutShort,
    note: Callable[[str], None],
) -> Choice:
    """Keep all that the job would resume from, except checkpoints that are half written."""
    incomplete = incomplete_checkpoints(rules, workspace, stored, cut_short)
    for checkpoint in sorted(incomplete)[:_MAX_CHECKPOINTS_NAMED]:
        path = os.path.relpath(checkpoint, workspace.cwd)
        note(f"It was ended as it wrote {path}. Only what was synced of that before is kept.")

    def is_needed(name: str) -> bool:
        return name in stored or rules.is_output(name) or rules.is_synced(name)

    def keeps_stored_version(name: str) -> bool:
        if not (incomplete and rules.is_synced(name)):
            return False
        # The job may have deleted a whole checkpoint to make room for the one that it was writing.
        return rules.checkpoint_of(name) in incomplete or not os.path.lexists(workspace.path(name))

    return Choice(_with_linked_files(rules, workspace, is_needed), keeps_stored_version)


def incomplete_checkpoints(
    rules: FileRules, workspace: Workspace, stored: Mapping[str, JobFile], cut_short: CutShort
) -> set[str]:
    """Return the synced files and folders that our signal has left half written.

    A file that has no earlier version, and that the job does not resume from, may be a journal
    which is always open. It is better kept as it is.
    """
    if not cut_short:
        return set()
    sizes = [(name, file.content.size) for name, file in stored.items() if file.content]
    on_disk = rules.find(rules.is_synced, str(workspace.top))
    incomplete = set()
    for path, was_ended in cut_short.items():
        name = workspace.name_of(Path(path))
        if name is None or name not in on_disk or is_log(name):
            continue
        others = [(other, on_disk[other][other].st_size) for other in on_disk if other != name]
        earlier = [size for other, size in sizes + others if series_of(other) == series_of(name)]
        if was_ended:
            is_incomplete = bool(earlier) or rules.is_resumed_from(name)
        else:
            is_incomplete = not is_as_large(on_disk[name][name].st_size, min(earlier, default=0))
        if is_incomplete:
            incomplete.add(rules.checkpoint_of(name))
    return incomplete


def _with_linked_files(
    rules: FileRules, workspace: Workspace, is_wanted: Callable[[str], bool]
) -> Callable[[str], bool]:
    """Extend a test of names to the files that a wanted link, such as last.ckpt, leads to."""
    found = rules.find(is_wanted, str(workspace.top))
    linked = {name for statuses in found.values() for name in statuses}
    return lambda name: name in linked or is_wanted(name)
