"""Submits jobs. All of them are checked before anything is written."""

import multiprocessing
import os
import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from msgspec import structs

from tasks_pkg.cache.lookup import CacheLookup, LookupResult
from tasks_pkg.cache.misses import explain_miss
from tasks_pkg.files.progress import OnProgress
from tasks_pkg.model.capabilities import required_by
from tasks_pkg.model.errors import FileUnavailable, InvalidInput, NotFound
from tasks_pkg.model.options import Options
from tasks_pkg.model.spec import Spec
from tasks_pkg.model.states import CacheMode, Status
from tasks_pkg.model.targets.calls import Call
from tasks_pkg.model.targets.commands import Line
from tasks_pkg.model.values.units import counted
from tasks_pkg.project.snapshot import FileChanged
from tasks_pkg.runtime.current import LOADING_VARIABLE
from tasks_pkg.scheduling.avoidance import Requirements
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.submit.code_bundle import CodeBundle
from tasks_pkg.service.submit.empty_cells import EmptyCells
from tasks_pkg.service.submit.mistakes import likely_mistakes
from tasks_pkg.service.submit.specs import Request, SpecMaker
from tasks_pkg.store.blobs import payloads
from tasks_pkg.store.jobs.control import NewJob

_T = TypeVar("_T")


class PreviewRow(NamedTuple):
    """What submitting a job would do."""

    params: dict[str, object]
    verdict: str
    """One of: cached, in flight, new, failed before, stopped before, after others."""
    reason: str


class Submission:
    """Jobs that have been checked and looked up in the cache, and can now be submitted."""

    def __init__(
        self,
        connection: Connection,
        maker: SpecMaker,
        specs: list[Spec],
        *,
        dry: bool,
        on_progress: OnProgress | None = None,
    ) -> None:
        """Upload the jobs' code and arguments too, unless this is a `dry` run."""
        self._connection = connection
        self._store = connection.store
        self._specs = specs
        self._code = maker.code
        self._check_dependencies()
        lookup = CacheLookup(self._store, connection.settings.home, read_only=dry)
        if any(spec.identity for spec in specs):
            lookup.trees.update(maker.code.trees())
            lookup.packages.environments.update(maker.environments.known)
        self._lookups = lookup.look_up(specs)
        if not dry:
            self._upload(maker, on_progress)
        self._warn()

    @classmethod
    def of(
        cls,
        connection: Connection,
        options: Options,
        target: Call | Line,
        requests: Sequence[Request],
        *,
        columns: Sequence[str] = (),
        dry: bool = False,
        on_progress: OnProgress | None = None,
    ) -> "Submission":
        """Prepare a job for each request, with the project's code as it is now.

        If the requests are the rows of a table, `columns` has the names of its parameters.
        """

        def prepare() -> Submission:
            code = CodeBundle.now(connection, options, for_command=not isinstance(target, Call))
            maker = SpecMaker(connection, code)
            if isinstance(target, Call):
                specs = maker.functions(target, requests)
            else:
                cells = EmptyCells(target, [params for params, _ in requests], columns)
                specs = maker.commands(cells.lines(), requests)
                for warning in cells.warnings():
                    connection.say_once(warning)
            return cls(connection, maker, specs, dry=dry, on_progress=on_progress)

        refuse_during_import()
        return retry_if_files_change(prepare)

    def job(self) -> str:
        """Submit the one job, and return its id."""
        return self._submit([NewJob(self._specs[0], self._lookups[0].decision)])[0]

    def batch(
        self, options: Options, paused_for: float | None = None, shards: str | None = None
    ) -> str:
        """Submit the jobs as a batch, and return its id."""
        name, batches = options.name or self._specs[0].title, self._store.batches
        order = list(range(len(self._specs)))
        if options.shuffle is not None:
            random.Random(options.shuffle).shuffle(order)
        batch = batches.create(
            name, self._connection.settings.owner, options.max_parallel, paused_for, shards
        )
        self._submit(
            [
                NewJob(self._specs[index], self._lookups[index].decision, batch, index, len(order))
                for index in order
            ]
        )
        batches.publish(batch, name)
        self._connection.say_once(f"Batch {batch} ({name}) has {self.tally()}.")
        return batch

    def tally(self) -> str:
        """Count the jobs by what happens to them, as in "3 jobs: 2 new, 1 cached"."""
        verdicts = Counter(self._verdicts())
        parts = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.most_common())
        return f"{counted(len(self._specs), 'job')}: {parts}"

    def preview_rows(self) -> list[PreviewRow]:
        return [
            PreviewRow(spec.params, verdict, self._reason(spec, result, verdict))
            for spec, result, verdict in zip(
                self._specs, self._lookups, self._verdicts(), strict=True
            )
        ]

    def _check_dependencies(self) -> None:
        finders: dict[str, Callable[[str], object]] = {
            "job": self._store.records.state,
            "batch": self._store.batches.state,
            "shards": self._store.shards.resolve,
        }
        wanted = {(item.kind, item.id) for spec in self._specs for item in spec.after}
        # There may be thousands of jobs, so those are first looked for a page at a time.
        jobs = self._store.records.get_many([job for kind, job in wanted if kind == "job"])
        for kind, dependency in wanted - {("job", record.state.id) for record in jobs}:
            try:
                finders[kind](dependency)
            except NotFound as error:
                raise type(error)(
                    f"It would depend on {kind} {dependency}, which is gone."
                ) from None

    def _upload(self, maker: SpecMaker, on_progress: OnProgress | None) -> None:
        maker.code.ship(on_progress)
        shipped = maker.environments.ship(on_progress) | maker.blobs.keys()
        self._store.blobs.put_missing(maker.blobs, on_progress=on_progress)
        # A clone also refers to its parent's pickles, and perhaps to its environment.
        referred_to = {name for spec in self._specs for name in payloads.blobs_of(spec)}
        if self._store.blobs.use(list(referred_to - shipped)):
            raise FileUnavailable(
                "Its function, arguments or environment have been pruned meanwhile."
            )

    def _submit(self, new_jobs: list[NewJob]) -> list[str]:
        if self._store.file_directory.listing():
            new_jobs = self._mark_need_of_file_server(new_jobs)
        return self._store.jobs.submit(new_jobs, self._connection.settings.owner)

    def _mark_need_of_file_server(self, jobs: list[NewJob]) -> list[NewJob]:
        """Mark the jobs whose code or pickles an older worker could not fetch."""
        code = self._code.large_files()
        pickles = {name for job in jobs for name in payloads.pickles_of(job.spec)}
        forwarded = set(self._store.blobs.forwarded([*pickles, *code]))
        is_code_forwarded = not forwarded.isdisjoint(code)
        return [
            structs.replace(job, needs_file_server=True)
            if is_code_forwarded or not forwarded.isdisjoint(payloads.pickles_of(job.spec))
            else job
            for job in jobs
        ]

    def _verdicts(self) -> list[str]:
        verdicts, keys = [], set()
        for spec, (decision, latest) in zip(self._specs, self._lookups, strict=True):
            may_share_a_run = spec.options.cache is CacheMode.ON and decision.key
            if decision.accept:
                verdicts.append("cached")
            elif may_share_a_run and (decision.alike or decision.key in keys):
                verdicts.append("in flight")
            elif latest in (Status.FAILED, Status.STOPPED):
                verdicts.append(f"{latest} before")
            else:
                verdicts.append("after others" if spec.identity and not decision.key else "new")
            keys.add(decision.key)
        return verdicts

    def _reason(self, spec: Spec, result: LookupResult, verdict: str) -> str:
        if verdict == "cached":
            return f"It has the result of job {result.decision.accept}."
        if not spec.identity or spec.options.cache is CacheMode.REFRESH:
            return "It does not use the cache."
        if verdict == "new":
            return result.decision.miss or explain_miss(self._store, spec, float("inf"))
        return ""

    def _warn(self) -> None:
        for warning in likely_mistakes(self._specs):
            self._connection.say_once(warning)
        self._connection.warn_if_unserved(
            {
                Requirements(spec.options.queue, spec.options.need, required_by(spec))
                for spec, lookup in zip(self._specs, self._lookups, strict=True)
                if not (lookup.decision.accept or spec.options.draft)
            },
            self._connection.settings.owner,
        )


def retry_if_files_change(prepare: Callable[[], _T]) -> _T:
    """Try again if the project is edited while its snapshot is being taken."""
    for _ in range(5):
        try:
            return prepare()
        except FileChanged as error:
            path = error.args[0]
    raise InvalidInput(f"{path} keeps changing as it is read. List it in .jobyardignore.")


def refuse_during_import() -> None:
    """Refuse to submit while a job, or a child of `multiprocessing`, imports the user's script."""
    # multiprocessing has no public sign of this. If its private one goes, only this check is lost.
    spawning = getattr(multiprocessing.current_process(), "_inheriting", False)
    if spawning or LOADING_VARIABLE in os.environ:
        raise InvalidInput(
            "This module submits a job as it is imported, so each job would submit another. "
            'Put that code under `if __name__ == "__main__":`.'
        )
