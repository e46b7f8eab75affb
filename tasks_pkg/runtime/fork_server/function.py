"""Runs a pickled call in a newly forked process, as much like a program of its own as it can."""

import binascii
import contextlib
import faulthandler
import functools
import importlib.util
import io
import linecache
import os
import pickle
import signal
import sys
import types
from typing import Any, NoReturn

from tasks_pkg.cache.signature import describe_signature
from tasks_pkg.model.states import Cause
from tasks_pkg.model.targets.calls import Call
from tasks_pkg.runtime import current
from tasks_pkg.runtime.awaiting import call_and_await
from tasks_pkg.runtime.fork_server import preloading
from tasks_pkg.runtime.fork_server.fast_exit import exit_process, modules_since
from tasks_pkg.runtime.fork_server.reporting import report_failure, write_report
from tasks_pkg.runtime.pickles import loading
from tasks_pkg.runtime.pickles.rules import Rules
from tasks_pkg.runtime.process_tree import stops
from tasks_pkg.runtime.tracing import jobyard_editables as editables
from tasks_pkg.runtime.tracing import jobyard_loggers, jobyard_packages
from tasks_pkg.runtime.tracing import jobyard_tracer as tracer
from tasks_pkg.runtime.wire import protocol
from tasks_pkg.runtime.wire.protocol import FunctionLaunch, Report

_tracer = tracer.Tracer()
_redirector = editables.Redirector()


def prepare() -> None:
    """Set up in the fork server what is the same for every job, so that no job pays for it."""
    _replace_standard_streams()
    faulthandler.enable()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    stops.handle_stops()


def run(folder: str, launch: FunctionLaunch) -> NoReturn:
    """Call the job's function, leave a report in `folder`, and exit."""
    pid, inherited_modules = os.getpid(), len(sys.modules)
    channel = os.environ[protocol.CHANNEL_VARIABLE]
    _set_up(launch)
    paths_before = sys.path[:]
    variables_before = dict(os.environb)
    imported = functools.partial(modules_since, inherited_modules)

    try:
        report, value = _load_and_call(folder, launch)
        # A process that the job forked may return here too, and is not the job.
        if os.getpid() == pid:
            changed = _change_to_imports(paths_before, variables_before)
            report = report._replace(changed_variable=changed)
            try:
                report = write_report(f"{folder}/{protocol.REPORT}", report, value, imported)
            except OSError:  # The disk is full, which must not cost the work that has been done.
                path = protocol.fallback_report_path(channel)
                report = write_report(path, report, value, imported)
        code = 0 if report.cause == Cause.COMPLETED else 1
    except stops.StopRequested:
        code = 128 + signal.SIGTERM
    exit_process(code, imported(), marker=paths_before)


def pose_as_submitter(launch: FunctionLaunch) -> None:
    """Give this process the submitter's level of logging, and a `__main__` like its script's."""
    if launch.log_level is not None:
        import logging

        logging.basicConfig(level=launch.log_level)
    sys.argv[:] = [launch.script or ""]
    sys.modules["__main__"] = main = types.ModuleType("__main__")
    if launch.script:
        main.__file__ = launch.script


def _replace_standard_streams() -> None:
    """Make `sys.stdin` UTF-8, and `sys.stdout` and `sys.stderr` UTF-8 and unbuffered."""

    def unbuffered(descriptor: int) -> io.TextIOWrapper:
        raw = io.FileIO(descriptor, "w", closefd=False)
        return io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)

    # A stream remembers whether it can seek, so it must be made on what a job will have: pipes.
    originals = [os.dup(descriptor) for descriptor in range(3)]
    reader, writer = os.pipe()
    for target, end in enumerate((reader, writer, writer)):
        os.dup2(end, target)
    streams = {
        "stdin": open(0, encoding="utf-8", closefd=False),  # noqa: SIM115
        "stdout": unbuffered(1),
        "stderr": unbuffered(2),
    }
    for target, original in enumerate(originals):
        os.dup2(original, target)
    for descriptor in (*originals, reader, writer):
        os.close(descriptor)
    for name, stream in streams.items():
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def _set_up(launch: FunctionLaunch) -> None:
    current.reset_in_forks()
    pose_as_submitter(launch)
    if preloading.has_packages:
        preloading.reseed_after_fork()
    if launch.is_traced and launch.script and not os.environ[tracer.BRIEF_VARIABLE]:
        _cache_source_lines(launch.script)
    jobyard_loggers.start()
    # This comes last, or an import above would search the project before the tracer could see it.
    sys.path[:] = dict.fromkeys([*launch.paths, *sys.path])
    if live_root := os.environ.get(tracer.LIVE_VARIABLE):
        _redirector.start(launch.root, live_root)
    if launch.is_traced:
        _tracer.start()
    jobyard_packages.note_imports(preloading.asked_for)


def _cache_source_lines(script: str) -> None:
    """Load the script's lines without leaving an access time.

    A warning quotes its line, and that must not make the cache depend on the whole script.
    """
    with contextlib.suppress(OSError, ValueError, SyntaxError):
        with open(os.open(script, os.O_RDONLY | os.O_NOATIME), "rb") as file:
            source = importlib.util.decode_source(file.read())
        linecache.cache[script] = (len(source), None, source.splitlines(keepends=True), script)


def _change_to_imports(paths_before: list[str], variables_before: dict[bytes, bytes]) -> str | None:
    """Name something that the job has changed, and that affects how a package is imported."""
    if sys.path != paths_before and preloading.hides_a_package(set(sys.path) - set(paths_before)):
        return "sys.path"
    return preloading.changed_variable(variables_before)


def _load_and_call(folder: str, launch: FunctionLaunch) -> tuple[Report, object]:
    """Return a report, and the function's result or exception."""
    version = "{}.{}".format(*sys.version_info)
    if launch.python not in (None, version):
        detail = (
            f"The function was compiled by Python {launch.python}, and {sys.executable} is Python "
            f"{version}. Run this node's worker on {launch.python}, or move the function to a "
            "module."
        )
        return Report(Cause.NOT_STARTED, detail), None
    try:
        call = load_call(folder, launch)
        current.provide_params(call.named)
    except stops.StopRequested:
        raise
    except (Exception, SystemExit) as error:  # noqa: BLE001 - loading imports the user's modules
        return report_failure(Cause.NOT_STARTED, error, "Cannot load the function: "), error

    signature = describe_signature(call, launch.root) if launch.reports_signature else None
    try:
        result = call_and_await(call.function, *call.args, **call.kwargs)
    except stops.StopRequested:
        raise
    except BaseException as error:  # noqa: BLE001 - any way out of the function is its outcome
        is_clean_exit = isinstance(error, SystemExit) and error.code in (None, 0)
        if not is_clean_exit:
            return report_failure(Cause.EXCEPTION, error), error
        result = None
    return Report(Cause.COMPLETED, "", signature=signature), result


def load_call(folder: str, launch: FunctionLaunch) -> Call:
    """Unpickle what `tasks_pkg.project.calls` has pickled, and apply its overrides."""

    def resolve(reference: tuple[str, str]) -> Any:
        kind, name = reference
        if kind == "result":
            return _load_result(folder, name)
        return launch.root if name == "." else os.path.join(launch.root, name)

    def load(number: int) -> Any:
        inline, path = launch.pickles[number], f"{folder}/{protocol.CALL.format(number)}"
        with io.BytesIO(binascii.a2b_base64(inline)) if inline else open(path, "rb") as file:
            value, definitions = loading.load(file, Rules(resolve, is_call=True), count=2)
        # Plain pickle, as multiprocessing uses it, finds the script's functions by name.
        vars(sys.modules["__main__"]).update(definitions)
        return value

    os.environ[current.LOADING_VARIABLE] = "1"
    call = Call(*load(0))
    for number in range(1, len(launch.pickles)):
        call = call.overridden(load(number))
    del os.environ[current.LOADING_VARIABLE]
    return call


def _load_result(folder: str, dependency: str) -> Any:
    """Return the result of a job, or the list of a batch's results."""
    with open(os.path.join(folder, protocol.RESULTS), "rb") as file:
        kind, results = pickle.load(file)[dependency]
    values = [_load_value(pickled, has_version) for pickled, has_version in results]
    return values if kind == "batch" else next(iter(values), None)


def _load_value(pickled: bytes, has_version: bool) -> Any:
    return loading.loads(pickled, Rules(ignores_code=lambda: has_version, warn=_warn_once))


@functools.cache
def _warn_once(text: str) -> None:
    print(f"jobyard: {text}", file=sys.stderr)
