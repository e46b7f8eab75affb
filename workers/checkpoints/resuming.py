"""Works out what a resumed command is told, and says in its log where it starts from."""

import os
from collections.abc import Callable, Mapping

from more_itertools import map_reduce

from tasks_pkg.model.places.file_patterns import FilePatterns
from tasks_pkg.model.record import JobFile, Record
from tasks_pkg.model.spec import Command
from tasks_pkg.model.states import Cause
from tasks_pkg.model.targets.resuming import checkpoint_patterns, with_checkpoints
from workers.workspace.workspace import Workspace

_USUAL_CHECKPOINTS = ("*.ckpt", "*.pt", "*.pth", "*.safetensors", "*.keras", "*.h5")


def resume_words(
    record: Record, workspace: Workspace, kept: Mapping[str, JobFile], note: Callable[[str], None]
) -> list[str]:
    """Return the words to add to a command, given the files that its earlier attempts kept."""
    options, earlier = record.spec.options, record.state.attempts[:-1]
    ran = [attempt for attempt in earlier if attempt.cause is not Cause.NOT_STARTED]
    if not ran or not isinstance(record.spec.target, Command):
        return []
    if ran[-1].output != record.state.output:
        if options.resume_args and ran[-1].cause is not Cause.RESET:
            note("It starts afresh and gets no resume_args, because its last attempt failed.")
        return []
    files = {
        workspace.from_cwd(name): file
        for name, file in kept.items()
        if os.path.exists(workspace.path(name))
    }
    if not options.resume_args:
        if checkpoint := newest(files, FilePatterns(_USUAL_CHECKPOINTS)):
            note(
                f"It has its earlier files, such as {checkpoint}. If the script must be told to "
                "load one, it now starts from the beginning. The option resume_args tells it."
            )
        return []

    paths = {}
    for pattern in checkpoint_patterns(options.resume_args):
        if (checkpoint := newest(files, FilePatterns([pattern]))) is None:
            note(f"It starts from the beginning, because no kept file matches {pattern}.")
            return []
        paths[pattern] = os.path.normpath(workspace.cwd / checkpoint)
    words = with_checkpoints(options.resume_args, paths, options.flags)
    note(f"It resumes with {' '.join(words)}")
    return words


def newest(files: Mapping[str, JobFile], patterns: FilePatterns) -> str | None:
    """Return the newest file or folder that matches. A folder is as new as its newest file.

    One with fewer files than the folder before it was interrupted as it was written, and is passed
    over.
    """
    times = map_reduce(files, patterns.outermost_match, lambda path: files[path].mtime_ns or 0)
    matches = sorted(filter(None, times), key=lambda match: (max(times[match]), match))
    folders = [match for match in matches if match not in files]
    if len(folders) > 1 and len(times[folders[-1]]) < len(times[folders[-2]]):
        matches.remove(folders[-1])
    return matches[-1] if matches else None
