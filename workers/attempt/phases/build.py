"""Provides an attempt with its Python or its image, and builds or fetches that if need be."""

import contextlib
import os
import select
import signal
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.environments.credentials import passwords_in, without_credentials
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.states import Phase
from tasks_pkg.model.values.units import KB, show_duration
from tasks_pkg.runtime.wire.protocol import Launch
from workers.attempt.attempt import Attempt
from workers.environments.builder import BuildFailed, Finished
from workers.launchers.launcher import JobProcess, Provided
from workers.output.buffer import OutputBuffer
from workers.output.lines import Lines
from workers.output.masking import Mask

_PAUSE = 0.05
_KEPT_OUTPUT = 16 * KB
_TRIES_OF_A_KILLED_TOOL = 3
_MOST_RETURNS = 3
"""A job that has gone back this often on one worker keeps its GPUs, or it might never start."""


class Built(NamedTuple):
    """Says what the job is to run in."""

    provided: Provided
    has_given_up_gpus: bool
    """Whether it must go back to its queue, since it has let others have its GPUs meanwhile."""


def build(
    attempt: Attempt, folder: Path, output: OutputBuffer, cleanup: contextlib.ExitStack
) -> Built:
    """Get the attempt's environment, which is not evicted until `cleanup` ends."""
    builder = _AttemptBuilder(attempt, folder, output)
    # Each tool has a time limit of its own.
    with attempt.clock.excused():
        providing = attempt.launcher.provide(attempt.record, attempt.store.blobs, builder)
        provided = cleanup.enter_context(providing)
    return Built(provided, builder.has_given_up_gpus)


class _AttemptBuilder:
    """Implements `Builder`. Tools run under a fork server, so none outlives a killed worker."""

    def __init__(self, attempt: Attempt, folder: Path, output: OutputBuffer) -> None:
        self._attempt = attempt
        self._folder = folder
        self._output = output
        self._claimed_at = time.monotonic()
        state = attempt.record.state
        self.job = state.id
        self.queued_at = state.requeued or state.created
        self.has_given_up_gpus = False

    def now(self) -> float:
        return self._attempt.record.now + time.monotonic() - self._claimed_at

    def begin(self) -> None:
        attempt = self._attempt
        if attempt.clock.phase is Phase.BUILD:
            return
        attempt.clock.enter(Phase.BUILD)
        self._output.start_sending()
        *earlier, this = attempt.record.state.attempts
        returns = sum(other.node_fault for other in earlier if other.worker_id == this.worker_id)
        if returns < _MOST_RETURNS:
            self.has_given_up_gpus = attempt.allocation.give_up_gpus()

    def note(self, text: str) -> None:
        self._output.note(text)

    def pause(self) -> None:
        self._attempt.stop_token.await_cause(_PAUSE)
        self._raise_if_stopped()

    def run(
        self, argv: Sequence[str], variables: Mapping[str, str], *, quiet: bool = False
    ) -> Finished:
        for _ in range(_TRIES_OF_A_KILLED_TOOL):
            finished = self._run_once(Launch("/", dict(variables), list(argv), None), quiet)
            if finished.code not in (-signal.SIGKILL, -signal.SIGTERM):
                return finished
            self.note(f"{os.path.basename(argv[0])} was killed.")
        raise BuildFailed(f"{os.path.basename(argv[0])} was killed each time that it ran.")

    def _run_once(self, launch: Launch, quiet: bool) -> Finished:
        attempt = self._attempt
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self._folder)))
            opening = attempt.open_tool(launch, folder, attempt.stop_token.is_stopped)
            process = stack.enter_context(opening)
            self._raise_if_stopped()
            reader, writer = os.pipe()
            stack.callback(os.close, reader)
            with open(os.devnull, "rb") as stdin, open(writer, "wb") as stdout:
                process.start([stdin.fileno(), stdout.fileno(), stdout.fileno()])
            try:
                output = self._read(process, reader, Mask(passwords_in(launch.env)), quiet)
            except BaseException:
                process.kill()
                raise
            finally:
                ended = process.wait()
        return Finished(ended.code if ended else -signal.SIGKILL, output)

    def _read(self, process: JobProcess, pipe: int, mask: Mask, quiet: bool) -> str:
        """Pass a tool's output to the log, a line at a time, until the tool has ended."""
        limit = self._attempt.settings.build_timeout
        deadline, lines, kept = time.monotonic() + limit, Lines(), ""
        poll = select.poll()
        poll.register(pipe, select.POLLIN)
        poll.register(process, select.POLLIN)
        while True:
            self._raise_if_stopped()
            if time.monotonic() > deadline:
                raise BuildFailed(
                    f"Building its environment took over {show_duration(limit)}. "
                    "If it needs longer, raise JOBYARD_BUILD_TIMEOUT on the node."
                )
            if not (ready := dict(poll.poll(1000 * _PAUSE))):
                continue
            data = os.read(pipe, _KEPT_OUTPUT) if pipe in ready else b""
            final = mask.hide(lines.feed(data) if data else lines.close())
            text = without_credentials(final.decode(errors="replace"))
            kept = (kept + text)[-_KEPT_OUTPUT:]
            if not quiet:
                self._output.note_output(text)
            if not data:
                return kept

    def _raise_if_stopped(self) -> None:
        if self._attempt.stop_token.is_stopped():
            raise JobyardError("It was stopped while its environment was being built.")
