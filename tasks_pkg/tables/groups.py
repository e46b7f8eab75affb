"""Groups the jobs that differ only in some parameters, such as their seeds, and sums them up."""

import json
import math
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from more_itertools import map_reduce

from tasks_pkg.model.errors import InvalidInput, suggest
from tasks_pkg.model.metrics import int_if_whole
from tasks_pkg.model.record import Record
from tasks_pkg.model.states import Status
from tasks_pkg.tables.columns import Column, JobColumns, no_such_column
from tasks_pkg.tables.names import Kind, Place, spellings_of

COUNTS = ("n", "failed", "missing")
JOBS = "jobs"
"""The column that has the ids of each group's jobs."""
DEVIATION, VALUE_COUNT = ":std", ":n"


class Spread(NamedTuple):
    """Sums up some numbers as pandas does: NaN is passed over, and the deviation is a sample's."""

    mean: float | None
    deviation: float | None
    size: int

    @classmethod
    def of(cls, values: Iterable[float | None]) -> "Spread":
        numbers = [value for value in values if value is not None and not math.isnan(value)]
        if len(numbers) < 2:
            return cls(numbers[0] if numbers else None, None, len(numbers))
        mean = statistics.mean(numbers)
        if not math.isfinite(mean):
            return cls(mean, math.nan, len(numbers))
        deviation = math.hypot(*(number - mean for number in numbers)) / math.sqrt(len(numbers) - 1)
        return cls(mean, deviation, len(numbers))


class Group(NamedTuple):
    """Lists the jobs of one group, by their rows in the table of jobs."""

    name: str
    rows: list[int]
    completed: list[int]
    failed: int
    seeds: int
    """How many different values its jobs have of the parameters that it is over."""
    seeds_with_outcome: int


class GroupColumns:
    """Has the columns of a table with a row for each group. `rows` are the jobs to group.

    Jobs of different experiments are kept apart; see `_experiment_names`.
    """

    def __init__(
        self,
        jobs: JobColumns,
        rows: Sequence[int],
        over: Sequence[str],
        batch_names: Mapping[str, str],
    ) -> None:
        self._jobs = jobs
        self._over = [_find_param(jobs, name) for name in over]
        others = [column for column in jobs.params if column not in self._over]
        self._experiments = names = _experiment_names(jobs.records, self._over, batch_names)
        by_key = map_reduce(rows, lambda row: (names[row], _key(others, row)))
        self.groups = [self._group(members) for members in by_key.values()]
        self.members = [[jobs.records[row] for row in group.rows] for group in self.groups]

        firsts = [group.rows[0] for group in self.groups]
        most_seeds = max((group.seeds for group in self.groups), default=0)
        self.labels = [
            Column("name", [group.name for group in self.groups], Place(Kind.FIELD, "name")),
            *(_renamed_if_taken(column, "params.").at(firsts) for column in others),
        ]
        """These columns tell the groups apart."""
        self.usual = [
            *self.labels,
            Column("n", [len(group.completed) for group in self.groups]),
            Column("failed", [group.failed for group in self.groups]),
            Column("missing", [most_seeds - group.seeds_with_outcome for group in self.groups]),
            *(column for metric in jobs.metrics for column in self._summary_of(metric)),
            Column(JOBS, [[record.state.id for record in members] for members in self.members]),
        ]
        self._by_name = {column.name: column for column in self.usual}

    def get(self, name: str) -> Column:
        if name in self._by_name:
            return self._by_name[name]
        for suffix, index in (("", 0), (DEVIATION, 1), (VALUE_COUNT, 2)):
            of_jobs = self._jobs.find(name.removesuffix(suffix))
            if of_jobs and (of_jobs.kind is Kind.METRIC or of_jobs.name == "time"):
                return self._spreads(of_jobs)[index]
        metrics = spellings_of([column.name for column in self._jobs.metrics], name)
        raise no_such_column(name, {*self._by_name, *metrics})

    def shown_for(self, name: str) -> list[Column]:
        """Return a column. A metric's mean is never shown without its deviation."""
        column = self.get(name)
        return self._summary_of(self._jobs.get(name)) if column.kind is Kind.METRIC else [column]

    def caveats(self) -> Iterator[str]:
        """Say what may make the groups other than the user expects."""
        over = ", ".join(column.name for column in self._over)
        if len(self.groups) > 1 and all(group.seeds == 1 for group in self.groups):
            yield f"No two jobs differ only in {over}. Name any parameter that goes with it too."
        if any(len(group.rows) > group.seeds for group in self.groups):
            yield f"Some jobs have the same parameters and the same {over}. Each of them counts."
        names = max((self._loose_names(group.rows) for group in self.groups), key=len, default=[])
        if len(names) > 1:
            yield f"The jobs named {names[0]!r} and {names[1]!r} count as runs of one group."
        if any(len({_code_of(record) for record in members}) > 1 for members in self.members):
            yield "Some groups have jobs whose code, command or env differs. See: jobyard diff A B"

    def _summary_of(self, metric: Column) -> list[Column]:
        """Return a metric's mean and deviation, and its count if a completed job has no value."""
        mean, deviation, count = self._spreads(_renamed_if_taken(metric, "metrics."))
        is_whole = count.values == [len(group.completed) for group in self.groups]
        return [mean, deviation] if is_whole else [mean, deviation, count]

    def _spreads(self, metric: Column) -> list[Column]:
        spreads = [Spread.of(metric.at(group.completed).values) for group in self.groups]
        return [
            metric._replace(values=[spread.mean for spread in spreads]),
            Column(metric.name + DEVIATION, [spread.deviation for spread in spreads]),
            Column(metric.name + VALUE_COUNT, [spread.size for spread in spreads]),
        ]

    def _group(self, rows: list[int]) -> Group:
        by_seed = map_reduce(rows, lambda row: _key(self._over, row))
        counted = [self._runs_that_count(of_seed) for of_seed in by_seed.values()]
        statuses = [self._status(runs[0]) for runs in counted]
        members = sorted(row for runs in counted for row in runs)
        loose_names = self._loose_names(members)
        is_lone = len(members) == len(loose_names) == 1
        return Group(
            name=loose_names[0] if is_lone else self._experiments[rows[0]],
            rows=members,
            completed=[row for row in members if self._status(row) is Status.COMPLETED],
            failed=statuses.count(Status.FAILED),
            seeds=len(by_seed),
            seeds_with_outcome=statuses.count(Status.FAILED) + statuses.count(Status.COMPLETED),
        )

    def _runs_that_count(self, rows: list[int]) -> list[int]:
        """Choose one seed's completed runs, or else its newest job. A cache hit is no new run."""
        records = self._jobs.records
        completed = (row for row in rows if self._status(row) is Status.COMPLETED)
        by_output = map_reduce(completed, lambda row: records[row].state.output)
        # A hit may have read more metrics from its source's log, or read them by a better pattern.
        runs = [
            max(sharers, key=lambda row: (len(records[row].curves), records[row].state.seq))
            for sharers in by_output.values()
        ]
        return runs or [max(rows, key=lambda row: records[row].state.seq)]

    def _loose_names(self, rows: list[int]) -> list[str]:
        states = (self._jobs.records[row].state for row in rows)
        return sorted({state.name for state in states if not state.batch})

    def _status(self, row: int) -> Status:
        return self._jobs.records[row].state.status


def is_only_of_groups(name: str) -> bool:
    """Return whether a name is that of a group's count or deviation."""
    return name in COUNTS or name.endswith((DEVIATION, VALUE_COUNT))


def _find_param(jobs: JobColumns, name: str) -> Column:
    for column in jobs.params:
        if name in (column.name, column.name.removeprefix("params."), f"params.{column.name}"):
            return column
    known = [column.name for column in jobs.params]
    raise InvalidInput(f"These jobs have no parameter {name!r}. {suggest(str(name), known)}")


def _renamed_if_taken(column: Column, prefix: str) -> Column:
    return column._replace(name=prefix + column.name) if column.name in (*COUNTS, JOBS) else column


def _experiment_names(
    records: Sequence[Record], over: Sequence[Column], batch_names: Mapping[str, str]
) -> list[str]:
    """Name each job's experiment.

    A loose job's own name counts if a batch has it too, or a job of another seed. Any other name
    is taken for that of one run, such as "seed3".
    """
    seeds_by_name = map_reduce(
        range(len(records)), lambda row: records[row].state.name, lambda row: _key(over, row), set
    )
    shared = {name for name, seeds in seeds_by_name.items() if len(seeds) > 1}
    known = {*batch_names.values(), *shared}
    return [
        batch_names.get(record.state.batch or "")
        or (record.state.name if record.state.name in known else record.spec.title)
        for record in records
    ]


def _key(columns: Sequence[Column], row: int) -> str:
    """Return a text that is equal for rows with equal values. 1 equals 1.0, but not True."""
    values = [column.values[row] for column in columns]
    whole = [int_if_whole(value) if isinstance(value, float) else value for value in values]
    return json.dumps(whole, sort_keys=True)


def _code_of(record: Record) -> tuple[object, ...]:
    spec = record.spec
    return spec.code_version, getattr(spec.target, "line", None), *sorted(spec.options.env.items())
