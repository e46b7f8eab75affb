"""Compares two jobs: what they were given, the code that they ran, and what came of it."""

import difflib
import json
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from tasks_pkg.model.errors import NotFound
from tasks_pkg.model.record import Record
from tasks_pkg.model.spec import Entry, Function
from tasks_pkg.model.values.units import KB, show_size
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.provenance.sources import code_of, job_that_ran
from tasks_pkg.service.reading import outputs
from tasks_pkg.service.reading.environments import read_environment
from tasks_pkg.service.views.diffs import Difference, Differences, JobDiff
from tasks_pkg.tables.names import flatten

_LARGEST_PATCHED_FILE = 500 * KB
_MOST_PATCHES = 200
_DIGEST_SHOWN = 8
_NOT_COMPARED = ("configs", "draft", "after", "callbacks", "cache_key")


def diff_jobs(connection: Connection, first: str, second: str) -> JobDiff:
    """Compare the jobs with these full ids."""
    a, b = map(connection.store.records.get, (first, second))
    (ran_a, of_a), (ran_b, of_b) = job_that_ran(connection, a), job_that_ran(connection, b)
    caveats = [*of_a, *of_b, *_unseen_code(ran_a, ran_b)]
    packages: Differences = {}
    code: Differences = {}
    try:
        packages = _compare(*_packages(connection, a, b))
    except NotFound as error:
        caveats.append(str(error))
    try:
        code = _compare_code(connection, code_of(connection, ran_a), code_of(connection, ran_b))
    except NotFound as error:
        caveats.append(str(error))
    return JobDiff(
        a=first,
        b=second,
        run=_compare(_run(connection, a, ran_a), _run(connection, b, ran_b)),
        params=_compare_params(a, b),
        configs=_compare_configs(a, b),
        options=_compare(_options(a), _options(b)),
        packages=packages,
        metrics=_compare(_metrics(a), _metrics(b)),
        code=code,
        caveats=caveats,
    )


def _compare(a: Mapping[str, Any], b: Mapping[str, Any]) -> Differences:
    """Return the values that differ. As JSON, NaN equals itself, and 1 differs from True."""
    return {
        name: Difference(a.get(name), b.get(name))
        for name in {**a, **b}
        if (name in a) != (name in b) or _as_json(a[name]) != _as_json(b[name])
    }


def _as_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _run(connection: Connection, record: Record, ran: Record) -> dict[str, Any]:
    environment = read_environment(connection, record)
    return {
        "target": record.spec.shown_target,
        "folder": record.spec.origin.folder,
        "commit": ran.spec.origin.commit,
        "python": environment.environment and environment.environment.python,
        "image_digest": environment.image_digest,
        "after": [dependency.id for dependency in record.spec.after],
        "status": str(record.state.status),
    }


def _compare_params(a: Record, b: Record) -> Differences:
    """Compare parameters. Large objects that are described alike may still have other digests."""
    found = _compare(flatten(a.spec.params), flatten(b.spec.params))
    for name in a.spec.params.keys() & b.spec.params.keys():
        digests = [job.spec.identity.get(f"params.{name}", "")[:_DIGEST_SHOWN] for job in (a, b)]
        values = a.spec.params[name], b.spec.params[name]
        if all(digests) and digests[0] != digests[1] and _as_json(values[0]) == _as_json(values[1]):
            found[name] = Difference(*(f"{values[0]} ({digest})" for digest in digests))
    return found


def _compare_configs(a: Record, b: Record) -> Differences:
    found = _compare(flatten(a.spec.options.configs), flatten(b.spec.options.configs))
    for name, change in found.items():
        texts = [text for text in (change.a, change.b) if isinstance(text, str)]
        if len(texts) == 2 and any("\n" in text for text in texts):
            found[name] = Difference(change.a, change.b, _patch(name, *texts))
    return found


def _options(record: Record) -> dict[str, Any]:
    """Return a job's options, with the labels and the queue that it has now."""
    state, options = record.state, msgspec.structs.asdict(record.spec.options)
    options |= {"name": state.name, "tags": state.tags, "note": state.note}
    options |= {"project": state.project, "queue": state.queue}
    compared = {name: value for name, value in options.items() if name not in _NOT_COMPARED}
    return flatten(
        msgspec.to_builtins({name: value for name, value in compared.items() if value != {}})
    )


def _metrics(record: Record) -> dict[str, float]:
    return {name: curve.last for name, curve in record.curves.items()}


def _packages(connection: Connection, *records: Record) -> list[dict[str, str]]:
    """Return each job's pins, or only the versions if a job of Jobyard 0.1 is among them."""
    environments = [read_environment(connection, record).environment for record in records]
    if all(environments):
        return [environment.pins for environment in environments if environment]
    listings = []
    for record, environment in zip(records, environments, strict=True):
        versions = environment.versions if environment else outputs.packages(connection, record)
        if not versions:
            raise NotFound(f"The packages of job {record.state.id} are not known.")
        listings.append({name: version for name, version in versions.items() if name != "jobyard"})
    return listings


def _compare_code(connection: Connection, a: dict[str, Entry], b: dict[str, Entry]) -> Differences:
    found: Differences = {}
    for path in sorted(a.keys() | b.keys()):
        old, new = a.get(path), b.get(path)
        if old == new:
            continue
        patch = None
        if len(found) < _MOST_PATCHES:
            old_text, new_text = _text_of(connection, old), _text_of(connection, new)
            if old_text is not None and new_text is not None:
                patch = _patch(path, old_text, new_text)
        found[path] = Difference(_describe(old), _describe(new), patch)
    return found


def _text_of(connection: Connection, entry: Entry | None) -> str | None:
    """Return a file's text, or None for a link or for a file that is binary or large."""
    if entry is None:
        return ""
    if entry.link is not None or entry.size > _LARGEST_PATCHED_FILE:
        return None
    data = connection.store.blobs.get(entry.digest)
    return None if b"\0" in data else data.decode(errors="backslashreplace")


def _patch(name: str, old: str, new: str) -> str | None:
    old_lines, new_lines = (
        text.removesuffix("\n").split("\n") if text else [] for text in (old, new)
    )
    lines = difflib.unified_diff(old_lines, new_lines, f"a/{name}", f"b/{name}", lineterm="")
    return "".join(f"{line}\n" for line in lines) or None


def _describe(entry: Entry | None) -> str | None:
    if entry is None:
        return None
    if entry.link is not None:
        return f"a link to {entry.link}"
    mode = ", executable" if entry.executable else ""
    return f"{show_size(entry.size)} ({entry.digest[:_DIGEST_SHOWN]}{mode})"


def _unseen_code(*records: Record) -> Iterator[str]:
    for record in records:
        target = record.spec.target
        if isinstance(target, Function) and target.python and not target.script:
            yield (
                f"The function of job {record.state.id} may come from a notebook or a prompt. "
                "Such code is stored only as a pickle, and is not compared."
            )
