"""Chooses which of the files that a job leaves are kept."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.model.record import JobFile
from workers.checkpoints.file_rules import FileRules
from workers.checkpoints.settling import is_as_large, series_of
from workers.saved_files.job_files import FileChoice
from workers.saved_files.whole_files import is_log
from workers.workspace.workspace import Workspace

_MAX_CHECKPOINTS_NAMED = 5


class CutShort(NamedTuple):
    """Has the paths that a job had open for writing when we signalled it."""

    certainly: frozenset[str] = frozenset()
    """The signal ended their writers."""
    perhaps: frozenset[str] = frozenset()
    """The job handled the signal, and may have gone on to finish these."""


def choose_after_completion(rules: FileRules) -> FileChoice:
    if not rules.limits_outputs:
        return FileChoice()
    return FileChoice(_with_linked_files(rules, rules.is_output))


def choose_after_interruption(
    rules: FileRules,
    workspace: Workspace,
    stored: Mapping[str, JobFile],
    cut_short: CutShort,
    note: Callable[[str], None],
) -> FileChoice:
    """Keep all that the job would resume from, except checkpoints that are half written."""
    on_disk = rules.find(rules.is_synced)
    sizes = {name: status.st_size for part in on_disk.values() for name, status in part.items()}
    halves = _half_written(rules, workspace, stored, sizes, cut_short)
    incomplete = {
        rules.checkpoint_of(name) for name, part in on_disk.items() if halves & part.keys()
    }
    for checkpoint in sorted(incomplete)[:_MAX_CHECKPOINTS_NAMED]:
        path = os.path.relpath(checkpoint, workspace.cwd)
        note(f"It was ended as it wrote {path}. Only what was synced of that before is kept.")
    whole_series = {series_of(name) for name in sizes.keys() - halves}

    def is_needed(name: str) -> bool:
        return name in stored or rules.is_output(name) or rules.is_synced(name)

    def keeps_stored_version(name: str) -> bool:
        if name in halves or rules.checkpoint_of(name) in incomplete:
            return True
        if name not in stored or os.path.lexists(workspace.path(name)):
            return False
        # The job may have deleted a checkpoint to make room for one that it has not finished.
        is_in_folder = rules.checkpoint_of(name) != workspace.path(name)
        has_successor = series_of(name) in whole_series and not is_in_folder
        return not has_successor and (bool(halves) or rules.is_resumed_from(name))

    return FileChoice(_with_linked_files(rules, is_needed), keeps_stored_version)


def _half_written(
    rules: FileRules,
    workspace: Workspace,
    stored: Mapping[str, JobFile],
    sizes: Mapping[str, int],
    cut_short: CutShort,
) -> set[str]:
    """Return the names of the synced files, which `sizes` has, that our signal has left unfinished.

    A file that has no earlier version, and that the job does not resume from, is better kept as is.
    """
    stored_sizes = {name: file.content.size for name, file in stored.items() if file.content}
    halves = set()
    for path in cut_short.certainly | cut_short.perhaps:
        name = workspace.name_of(Path(path))
        if name is None or name not in sizes or is_log(name):
            continue
        others = {other: size for other, size in sizes.items() if other != name} | stored_sizes
        earlier = [size for other, size in others.items() if series_of(other) == series_of(name)]
        if path in cut_short.certainly:
            is_half = bool(earlier) or rules.is_resumed_from(name)
        else:
            is_half = not is_as_large(sizes[name], min(earlier, default=0))
        if is_half:
            halves.add(name)
    return halves


def _with_linked_files(rules: FileRules, is_wanted: Callable[[str], bool]) -> Callable[[str], bool]:
    """Extend a test of names to the files that a wanted link, such as last.ckpt, leads to."""
    found = rules.find(is_wanted)
    linked = {name for statuses in found.values() for name in statuses}
    return lambda name: name in linked or is_wanted(name)
