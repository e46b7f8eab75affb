"""Takes one claimed attempt through its phases, from an empty folder to a recorded outcome."""

import contextlib
import logging
from collections.abc import Iterator
from enum import StrEnum

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.metrics import Curves
from tasks_pkg.model.states import Cause
from tasks_pkg.store.attempts.writer import Outcome, Superseded
from workers.attempt.attempt import Attempt
from workers.attempt.phases import record
from workers.attempt.phases.collect import collect
from workers.attempt.phases.prepare import prepare
from workers.attempt.phases.run import run
from workers.output.buffer import OutputBuffer
from workers.pool_errors import CANNOT_RECORD
from workers.workspace.workdirs import Workdir, WorkdirPool

logger = logging.getLogger("jobyard.worker")


class Phase(StrEnum):
    """Names the steps of an attempt, in their order."""

    PREPARE = "prepare"
    RUN = "run"
    COLLECT = "collect"
    RECORD = "record"


class Supervisor:
    """Runs an attempt's phases in its slot's thread, and passes each one's result to the next."""

    def __init__(self, attempt: Attempt, workdirs: WorkdirPool) -> None:
        self._attempt = attempt
        self._workdirs = workdirs

    def supervise(self) -> Cause | None:
        """Return the cause that was recorded, or None if the attempt was superseded."""
        try:
            # The cleaning up comes after the outcome is recorded, so that nobody waits for it.
            with contextlib.ExitStack() as cleanup:
                return self._run_phases(cleanup)
        except Superseded:
            # The store has put in the trash whatever we uploaded and it refused.
            with contextlib.suppress(JobyardError):
                self._attempt.store.outputs.empty_trash(self._attempt.file_store.delete)
            return None

    def _run_phases(self, cleanup: contextlib.ExitStack) -> Cause:
        attempt = self._attempt
        try:
            workdir = cleanup.enter_context(self._workdirs.borrow(attempt.spec.origin))
        except OSError as error:
            with self._phase(Phase.RECORD):
                outcome = Outcome(Cause.NOT_STARTED, record.could_not("start", error))
                attempt.writer.finish(outcome)
                return outcome.cause
        output = cleanup.enter_context(contextlib.closing(self._open_output(workdir)))
        recorder = record.Recorder(attempt, workdir, output)

        try:
            with self._phase(Phase.PREPARE):
                prepared = prepare(attempt, workdir, output)
            with self._phase(Phase.RUN):
                ran = run(attempt, prepared, output, cleanup)
            with self._phase(Phase.COLLECT):
                collected = collect(prepared, ran, workdir, output)
        except CANNOT_RECORD:
            raise
        except (JobyardError, OSError) as error:
            with self._phase(Phase.RECORD):
                return recorder.record_error(error)
        with self._phase(Phase.RECORD):
            return recorder.record(prepared, ran, collected)

    @contextlib.contextmanager
    def _phase(self, phase: Phase) -> Iterator[None]:
        """Enclose one phase. A rule that holds for every phase belongs here."""
        logger.debug("Job %s enters the phase %s.", self._attempt.writer.job, phase)
        yield

    def _open_output(self, workdir: Workdir) -> OutputBuffer:
        attempt = self._attempt
        # A flood of output must not use up the space that the job's files need.
        uploads = attempt.uploads("log", attempt.settings.redis_files_limit // 10)
        return OutputBuffer(
            attempt.writer,
            uploads,
            f"{workdir.folder}/log",
            attempt_number=attempt.number,
            patterns=attempt.spec.options.metrics,
            curves=Curves(attempt.record.curves, attempt.record.step),
        )
