"""Makes records of jobs without a pool, for tests of tables."""

import itertools

from tasks_pkg.model.metrics import Curve, TimedSample
from tasks_pkg.model.options import Options
from tasks_pkg.model.record import JobState, Record
from tasks_pkg.model.spec import Command, Origin, Spec
from tasks_pkg.model.states import Priority, Status
from tasks_pkg.tables.filters import JobFilter
from tasks_pkg.tables.table import Layout, make_table

_numbers = itertools.count(1)


def record(params, metrics=None, status="completed", env=None, **fields):
    """Each metric is one value, or a list of them."""
    seq, curves = next(_numbers), {}
    for name, values in (metrics or {}).items():
        curves[name] = Curve()
        for step, value in enumerate(values if isinstance(values, list) else [values]):
            curves[name].add(TimedSample(step, value, None))
    fields = {"name": "train", "seq": seq, "output": f"output{seq}", "created": 2e9} | fields
    state = JobState(
        id=f"job{seq}",
        status=Status(status),
        queue="q",
        priority=Priority.NORMAL,
        project="p",
        **fields,
    )
    spec = Spec(Command("train"), Origin("/project", "python"), Options(env=env or {}), params)
    return Record(state, spec, curves, None, 0)


def table_of(records, where=(), batch_names=None, **layout):
    return make_table(records, JobFilter.of(where=where), Layout.of(**layout), batch_names or {})
