"""Prints a list of jobs, or one job in full."""

import json
import textwrap
from collections.abc import Mapping, Sequence

from more_itertools import map_reduce

from tasks_pkg.cli.display import print_table, print_text
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.text import one_line, show_pairs, show_value
from tasks_pkg.model.values.units import show_duration, show_size, show_time
from tasks_pkg.service.views.batches import BatchView
from tasks_pkg.service.views.jobs import AttemptView, EnvironmentView, FileView, JobDetails, JobView
from tasks_pkg.tables.columns import constant_names
from tasks_pkg.tables.names import flatten

_LINES_PER_SECTION = 20
_HEADER = (
    *("ID", "NAME", "STATUS", "OWNER", "CACHED", "QUEUE"),
    *("TIME", "PARAMS", "METRICS", "TAGS", "WHY"),
)


def print_jobs(entries: Sequence[JobView | BatchView]) -> None:
    """Print a table with a row for each job or folded batch."""
    shared = _shared_params([entry for entry in entries if isinstance(entry, JobView)])
    rows = [
        _job_row(entry, shared[entry.name]) if isinstance(entry, JobView) else _batch_row(entry)
        for entry in entries
    ]
    dispensable = ["CACHED", "QUEUE", "TAGS", "TIME", "WHY", "METRICS", "PARAMS", "NAME"]
    if len({entry.owner for entry in entries}) == 1:
        dispensable.insert(0, "OWNER")
    print_table(_HEADER, [[row.get(title, "") for title in _HEADER] for row in rows], dispensable)


def print_details(job: JobDetails) -> None:
    """Print each thing that is known of a job, under a title."""
    print_sections(_sections(job))


def print_sections(sections: Mapping[str, list[str]]) -> None:
    """Print the first lines of each section, with its title before them."""
    for title, lines in sections.items():
        if (hidden := len(lines) - _LINES_PER_SECTION) > 0:
            lines = [*lines[:_LINES_PER_SECTION], f"and {hidden} more; see --json"]
        for index, line in enumerate(lines):
            label = title if index == 0 else ""
            print_text(f"{label:<9} {line}")


def _shared_params(jobs: Sequence[JobView]) -> dict[str, set[str]]:
    """Return the parameters that are equal in all the jobs of each name."""
    return map_reduce(
        jobs,
        keyfunc=lambda job: job.name,
        valuefunc=lambda job: flatten(job.params),
        reducefunc=constant_names,
    )


def _job_row(job: JobView, shared_params: set[str]) -> dict[str, str]:
    """Return a job's cells. What sets it apart comes first in each, since the rest may be cut."""
    params = sorted(flatten(job.params).items(), key=lambda item: item[0] in shared_params)
    needs_reason = job.status not in (Status.COMPLETED, Status.RUNNING)
    return {
        "ID": job.id,
        "NAME": job.name,
        "STATUS": job.status,
        "OWNER": job.owner or "",
        "CACHED": "yes" if job.cached else "",
        "QUEUE": "" if job.queue == "default" else job.queue,
        "TIME": "" if job.elapsed is None else show_duration(job.elapsed),
        "PARAMS": show_pairs(dict(params)),
        "METRICS": show_pairs({name: metric.last for name, metric in job.metrics.items()}),
        "TAGS": ",".join(job.tags),
        "WHY": job.why.splitlines()[0] if needs_reason else "",
    }


def _batch_row(batch: BatchView) -> dict[str, str]:
    return {
        "ID": batch.id,
        "NAME": batch.name,
        "STATUS": "batch",
        "OWNER": batch.owner or "",
        "PARAMS": batch.summary,
    }


def _sections(job: JobDetails) -> dict[str, list[str]]:
    in_place = " (in place)" if job.in_place else ""
    preemptible = ", preemptible" if job.preemptible else ""
    packages = job.packages or job.environment.packages
    return {
        "job": [f"{job.id}  {job.name}"],
        "note": (job.note or "").splitlines(),
        "status": [job.status, *job.why.splitlines()],
        "runs": [job.target],
        "params": [f"{name} = {json.dumps(value)}" for name, value in job.params.items()],
        "configs": list(job.configs),
        "secrets": [f"{name}=***" for name in job.secrets],
        "needs": _if_any(job.needs),
        "requires": _if_any(", ".join(job.requires)),
        "batch": _if_any(job.batch),
        "after": job.after,
        "clone of": _if_any(job.parent),
        "queue": [f"{job.queue}, {job.priority} priority{preemptible}"],
        "project": [f"{job.project}, from {job.root}{in_place}"],
        "commit": _commit_lines(job),
        "tags": _if_any(", ".join(job.tags)),
        "owner": _if_any(job.owner),
        "created": [show_time(job.created)],
        "attempts": [_attempt_line(attempt) for attempt in job.attempts],
        "step": [] if job.iterations is None else [str(job.iterations)],
        "metrics": [
            f"{name} = {show_value(metric.last)} "
            f"(from {show_value(metric.min)} to {show_value(metric.max)})"
            for name, metric in job.metrics.items()
        ],
        "result": [] if job.result is None else [one_line(json.dumps(job.result), 500)],
        "files": [_file_line(path, file) for path, file in job.files.items()],
        "stages": [f"{stage.name}  {show_duration(stage.seconds)}" for stage in job.stages],
        "runs in": [_environment_line(job.environment)],
        "packages": textwrap.wrap(
            ", ".join(f"{name}=={version}" for name, version in packages.items()),
            width=88,
            break_on_hyphens=False,
            max_lines=4,
            placeholder=" ...; see --json",
        ),
        "left out": [f"{path} {reason}" for path, reason in job.left_out.items()],
    }


def _if_any(text: str | None) -> list[str]:
    return [text] if text else []


def _commit_lines(job: JobDetails) -> list[str]:
    if not job.commit:
        return []
    if job.uncommitted is None:
        return [f"{job.commit}; whether the code differed from it was not recorded"]
    if not job.uncommitted:
        return [job.commit]
    paths = one_line(", ".join(job.uncommitted), 300)
    return [f"{job.commit}, with uncommitted changes", f"The code differed from it in {paths}"]


def _environment_line(environment: EnvironmentView) -> str:
    if environment.image:
        return f"the image {environment.image} {environment.image_digest or ''}".rstrip()
    if environment.name is None:
        return "the environment that its worker chooses"
    python = f", with Python {environment.python}" if environment.python else ""
    return f"the environment {environment.name}{python}"


def _attempt_line(attempt: AttemptView) -> str:
    cause = attempt.cause or "open"
    parts = [str(attempt.number), show_time(attempt.started), attempt.worker, cause]
    if attempt.peak:
        parts.append(f"peak {show_size(attempt.peak)}")
    if attempt.gpu_peak:
        parts.append(f"gpu_peak {show_size(attempt.gpu_peak)}")
    return "  ".join(parts)


def _file_line(path: str, file: FileView) -> str:
    line = f"{path}  {show_size(file.size)}"
    return f"{line}, only on {file.on_node}" if file.on_node else line
