"""Takes one claimed attempt through its phases, from an empty folder to a recorded outcome."""

import contextlib
import logging
import traceback
from concurrent.futures import wait

from tasks_pkg.curves.collector import Curves
from tasks_pkg.files.parallel import in_background
from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.states import Cause, Phase
from tasks_pkg.store.attempts.writer import Superseded
from workers.attempt.attempt import Attempt
from workers.attempt.clock import CHECK_PERIOD
from workers.attempt.phases import record
from workers.attempt.phases.build import build
from workers.attempt.phases.collect import collect
from workers.attempt.phases.prepare import earlier_folder, prepare
from workers.attempt.phases.run import run
from workers.output.buffer import OutputBuffer
from workers.output.masking import Mask
from workers.pool_errors import CANNOT_RECORD
from workers.workspace.workdirs import Workdir, WorkdirPool

logger = logging.getLogger("jobyard.worker")


class Supervisor:
    """Runs an attempt's phases, and passes each one's result to the next.

    They run in a thread of their own, which the slot's thread watches. A call to a disk that hangs
    cannot be interrupted, but the slot can end the attempt without it.
    """

    def __init__(self, attempt: Attempt, workdirs: WorkdirPool) -> None:
        self._attempt = attempt
        self._workdirs = workdirs

    def supervise(self) -> Cause | None:
        """Return the cause that was recorded, or None if the attempt was superseded."""
        attempt = self._attempt
        ended = in_background(self._work, name="attempt")
        try:
            while wait([ended], CHECK_PERIOD).not_done:
                if attempt.clock.is_overdue():
                    return self._abandon()
            return ended.result()
        except Superseded:
            return None

    def _abandon(self) -> Cause:
        """End the attempt without its thread, which can write nothing if it ever wakes up."""
        try:
            return record.record_abandonment(self._attempt)
        finally:
            self._attempt.stop_token.supersede()

    def _work(self) -> Cause:
        with self._attempt.clock.working():
            return self._run_and_clean_up()

    def _run_and_clean_up(self) -> Cause:
        attempt = self._attempt
        try:
            # The cleaning up comes after the outcome is recorded, so that nobody waits for it.
            with contextlib.ExitStack() as cleanup:
                return self._run_phases(cleanup)
        except CANNOT_RECORD:
            raise
        except Superseded:
            # The store has put in the trash whatever we uploaded and it refused.
            with contextlib.suppress(JobyardError):
                attempt.store.outputs.trash.empty(attempt.file_store.delete)
            raise
        except Exception as error:
            logger.exception("Job %s met a bug in Jobyard.", attempt.writer.job)
            return record.record_bug(attempt, error, traceback.format_exc())

    def _run_phases(self, cleanup: contextlib.ExitStack) -> Cause:
        attempt, clock = self._attempt, self._attempt.clock
        earlier = earlier_folder(attempt)
        try:
            workdir = cleanup.enter_context(self._workdirs.borrow(attempt.spec.origin, earlier))
        except OSError as error:
            return record.record_no_folder(attempt, error)

        output = cleanup.enter_context(contextlib.closing(self._open_output(workdir)))
        if earlier and earlier != workdir.folder:
            output.note(
                f"Its workspace has moved from {earlier} to {workdir.folder}. A checkpoint that "
                "holds absolute paths, as Lightning's do, may not resume as it should."
            )
        recorder = record.Recorder(attempt, workdir, output)
        try:
            built = build(attempt, workdir.folder, output, cleanup)
            if built.has_given_up_gpus:
                return recorder.record_return_for_gpus()
            recorder.provided = built.provided
            clock.enter(Phase.PREPARE)
            prepared = prepare(attempt, built.provided, workdir, output)
            clock.enter(Phase.RUN)
            ran = run(attempt, prepared, output, cleanup)
        except CANNOT_RECORD:
            raise
        except (JobyardError, OSError) as error:
            clock.enter(Phase.RECORD)
            return recorder.record_error(error)

        clock.enter(Phase.COLLECT)
        if cause := recorder.hand_back_if_node_is_at_fault(ran.report):
            return cause
        collected = collect(prepared, ran, workdir, output)
        clock.enter(Phase.RECORD)
        return recorder.record(prepared, ran, collected)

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
            mask=Mask(attempt.spec.secrets.values()),
        )
