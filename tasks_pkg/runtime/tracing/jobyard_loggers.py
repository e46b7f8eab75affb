"""Makes the loggers of TensorBoard, Lightning and the Trainer report to the job's supervisor.

Like `sitecustomize`, which imports it, this must suit any Python from 3.8 on, and import little.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

NOTES_VARIABLE = "JOBYARD_LOGGER_NOTES"  # a file with a line of JSON for each note

_USUAL_FLUSH_SECONDS, _FLUSH_SECONDS = 120, 2
_LIGHTNINGS = ("lightning", "pytorch_lightning")
_ENTRY_POINTS = """
[lightning.pytorch.callbacks_factory]
jobyard = tasks_pkg.integrations.lightning:callbacks_for_lightning
[pytorch_lightning.callbacks_factory]
jobyard = tasks_pkg.integrations.lightning:callbacks_for_pytorch_lightning
"""
_CAN_IMPORT_JOBYARD = sys.version_info >= (3, 11)


def local_rank() -> int | None:
    """Return this process's rank among its job's, if `torchrun` or the like started several."""
    rank, size = os.environ.get("LOCAL_RANK", ""), os.environ.get("WORLD_SIZE", "")
    return int(rank) if rank.isdecimal() and size.isdecimal() and int(size) > 1 else None


def is_on() -> bool:
    """Return whether this process is a job's, and that job wants its loggers' metrics."""
    return bool(os.environ.get(NOTES_VARIABLE))


def start() -> None:
    """Hook into the loggers that are imported from now on, and those that were preloaded."""
    if is_on():
        sys.meta_path.insert(0, _Hooks())
        for name in _AFTER_IMPORT.keys() & sys.modules.keys():
            _hook(name, sys.modules[name])


def note_scalars(run: str, step: float, values: Mapping[str, float]) -> None:
    """Tell the supervisor what a trainer has logged. `run` tells a job's trainers apart."""
    _note({"run": run, "step": step, "values": values})


def _note(note: Mapping[str, Any]) -> None:
    import json

    try:
        with open(os.environ[NOTES_VARIABLE], "ab", buffering=0) as file:
            file.write(json.dumps(note).encode() + b"\n")
    except (OSError, KeyError):  # A lost point is not worth the job.
        return


def _hook_event_writer(module: Any) -> None:
    """Have a library's `EventFileWriter` flush often, name its rank, and say where it writes."""
    import functools
    import inspect

    initialize = module.EventFileWriter.__init__
    signature = inspect.signature(initialize)
    if not {"logdir", "flush_secs", "filename_suffix"} <= signature.parameters.keys():
        return

    @functools.wraps(initialize)
    def initialize_in_job(writer: Any, *args: Any, **kwargs: Any) -> None:
        call = signature.bind(writer, *args, **kwargs)
        call.apply_defaults()
        given = call.arguments
        # A flush to a bucket uploads the whole file again, and we could not read it there.
        is_local = "://" not in str(given["logdir"])
        if is_local and given["flush_secs"] == _USUAL_FLUSH_SECONDS:
            given["flush_secs"] = _FLUSH_SECONDS
        if local_rank():
            given["filename_suffix"] = f"{given['filename_suffix'] or ''}.rank{local_rank()}"
        initialize(*call.args, **call.kwargs)
        # Neither library has a public name for the file. Without it, we see only the workspace's.
        path = getattr(getattr(writer, "_ev_writer", writer), "_file_name", None)
        if is_local and path:
            _note({"event_file": os.path.realpath(path)})

    module.EventFileWriter.__init__ = initialize_in_job


def _hook_trainer(module: Any) -> None:
    if _CAN_IMPORT_JOBYARD:
        from importlib import import_module

        callback = import_module("tasks_pkg.integrations.transformers").JobyardCallback
        module.DEFAULT_CALLBACKS.append(callback)


_AFTER_IMPORT: dict[str, Callable[[Any], None]] = {
    "tensorboard.summary.writer.event_file_writer": _hook_event_writer,
    "tensorboardX.event_file_writer": _hook_event_writer,
    "transformers.trainer": _hook_trainer,
}


def _hook(name: str, module: Any) -> None:
    try:
        _AFTER_IMPORT[name](module)
    except Exception as error:  # noqa: BLE001 - the job's import must not fail for our sake
        print(f"jobyard: Metrics from {name} may be late or missing: {error!r}", file=sys.stderr)


class _Hooks:
    """Is a finder on `sys.meta_path`, which Python asks about modules and about entry points."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _AFTER_IMPORT:
            return None
        from importlib.machinery import PathFinder, SourceFileLoader

        class Loader(SourceFileLoader):
            def exec_module(self, module: Any) -> None:
                super().exec_module(module)
                _hook(name, module)

        spec = PathFinder.find_spec(name, path, target)
        if not (spec and spec.origin and isinstance(spec.loader, SourceFileLoader)):
            return None
        spec.loader = Loader(name, spec.origin)
        return spec

    def find_distributions(self, context: Any = None) -> list[Any]:
        """Give Lightning our entry points in an environment that has Jobyard only by its path."""
        wants_all = not getattr(context, "name", None)
        if not (wants_all and _CAN_IMPORT_JOBYARD and sys.modules.keys() & _LIGHTNINGS):
            return []
        from importlib import metadata

        class EntryPoints(metadata.Distribution):
            def read_text(self, filename: str) -> str | None:
                files = {"entry_points.txt": _ENTRY_POINTS, "METADATA": "Name: jobyard\nVersion: 0"}
                return files.get(filename)

            def locate_file(self, path: Any) -> Any:
                return path

        ours = metadata.DistributionFinder.Context(name="jobyard")
        is_installed = any(metadata.MetadataPathFinder.find_distributions(ours))
        return [] if is_installed else [EntryPoints()]
