"""Jobs and workers as the terminal shows them, and as JSON."""

import json
import textwrap
from datetime import datetime
from typing import Any

from msgspec import structs

from tasks_pkg.cli.display import print_json, print_table, print_text
from tasks_pkg.client.console import say
from tasks_pkg.client.job import Job
from tasks_pkg.client.pool import Pool
from tasks_pkg.model.record import BatchState, QueueContext, Record
from tasks_pkg.model.spec import Command
from tasks_pkg.model.states import Status
from tasks_pkg.model.targets.commands import show_line
from tasks_pkg.model.values.text import one_line, printable, show_pairs, show_value
from tasks_pkg.model.values.units import show_duration, show_size
from tasks_pkg.scheduling.explain import explain

_LISTED = 20


def summaries(pool: Pool, records: list[Record]) -> list[dict[str, Any]]:
    workers, monitored = pool._store.workers.read()
    ahead = pool._store.queues.count_ahead([record.state for record in records])
    return [
        _summary(record, explain(record, QueueContext(workers, monitored, count)))
        for record, count in zip(records, ahead, strict=True)
    ]


def details(job: Job) -> dict[str, Any]:
    record = job._record()
    state, spec = record.state, record.spec
    result = job._store.outputs.json_result(state.output) if state.output else None
    target = spec.target
    return _summary(record, job.why()) | {
        "target": show_line(target.line) if isinstance(target, Command) else f"{target.name}()",
        "root": spec.origin.root,
        "folder": spec.origin.folder,
        "in_place": spec.options.in_place,
        "commit": spec.origin.commit,
        "interpreter": spec.origin.interpreter,
        "result": json.loads(result) if result else None,
        "attempts": [
            {
                name: getattr(each, name)
                for name in (
                    "number",
                    "worker",
                    "started",
                    "ended",
                    "cause",
                    "detail",
                    "peak",
                    "gpu_peak",
                )
            }
            for each in state.attempts
        ],
        "files": {
            name: {
                "size": file.content.size,
                "on_node": file.content.node if file.content.node_local_reason else None,
            }
            for name, file in job._files().items()
            if file.content
        },
        "left_out": job.left_out(),
        "configs": spec.options.configs,
        "needs": str(state.need) if state.need else None,
        "after": [f"{each.kind} {each.id}" for each in spec.after],
        "parent": spec.parent,
        "source": state.source and state.source.id,
        "stages": [
            {"name": stage.name, "seconds": stage.seconds}
            for attempt in record.counted_attempts
            for stage in job._store.outputs.stages(attempt)
        ],
        "packages": job.packages(),
    }


def print_jobs(jobs: list[dict[str, Any]]) -> None:
    rows = [
        [
            job["id"],
            job["name"],
            job["status"],
            "yes" if job["cached"] else "",
            "" if job["queue"] == "default" else job["queue"],
            "" if job["elapsed"] is None else show_duration(job["elapsed"]),
            show_pairs(job["params"]),
            show_pairs({name: metric["last"] for name, metric in job["metrics"].items()}),
            ""
            if job["status"] in (Status.COMPLETED, Status.RUNNING)
            else job["why"].splitlines()[0],
        ]
        for job in jobs
    ]
    print_table(
        ["ID", "NAME", "STATUS", "CACHED", "QUEUE", "TIME", "PARAMS", "METRICS", "WHY"], rows
    )


def print_details(job: dict[str, Any]) -> None:
    where = f"{job['root']}{' (in place)' if job['in_place'] else ''}"
    sections = {
        "job": [f"{job['id']}  {job['name']}"],
        "status": [job["status"], *job["why"].splitlines()],
        "runs": [job["target"]],
        "params": [f"{name} = {json.dumps(value)}" for name, value in job["params"].items()],
        "configs": list(job["configs"]),
        "needs": [job["needs"]] if job["needs"] else [],
        "batch": [job["batch"]] if job["batch"] else [],
        "after": job["after"],
        "clone of": [job["parent"]] if job["parent"] else [],
        "queue": [f"{job['queue']}, {job['priority']} priority"],
        "project": [f"{job['project']}, from {where}"],
        "commit": [job["commit"]] if job["commit"] else [],
        "tags": [", ".join(job["tags"])] if job["tags"] else [],
        "created": [_moment(job["created"])],
        "attempts": [
            f"{each['number']}  {_moment(each['started'])}  "
            f"{each['worker']}  {each['cause'] or 'open'}"
            + "".join(
                f"  {name} {show_size(each[name])}" for name in ("peak", "gpu_peak") if each[name]
            )
            for each in job["attempts"]
        ],
        "step": [] if job["iterations"] is None else [str(job["iterations"])],
        "metrics": [
            f"{name} = {show_value(each['last'])} "
            f"(from {show_value(each['min'])} to {show_value(each['max'])})"
            for name, each in job["metrics"].items()
        ],
        "result": [] if job["result"] is None else [one_line(json.dumps(job["result"]), 500)],
        "files": [
            f"{name}  {show_size(file['size'])}"
            + (f", only on {file['on_node']}" if file["on_node"] else "")
            for name, file in job["files"].items()
        ],
        "stages": [f"{each['name']}  {show_duration(each['seconds'])}" for each in job["stages"]],
        "packages": textwrap.wrap(
            ", ".join(f"{name}=={at}" for name, at in job["packages"].items()),
            88,
            break_on_hyphens=False,
            max_lines=4,
            placeholder=" ...; see --json",
        ),
        "left out": [f"{path} {reason}" for path, reason in job["left_out"].items()],
    }
    for title, lines in sections.items():
        if len(lines) > _LISTED:
            lines = [*lines[:_LISTED], f"and {len(lines) - _LISTED} more; see --json"]
        for at, line in enumerate(lines):
            print_text(f"{'' if at else title:<9} {line}")


def print_rows(rows: list[dict[str, Any]], *, several_names: bool) -> None:
    """A batch's table."""

    def cell(column: str, value: Any) -> str:
        if value is None or (column == "name" and not several_names):
            return ""
        if column == "cached":
            return "yes" if value else ""
        return show_duration(value) if column == "time" else show_value(value)

    if rows:
        print_table(list(rows[0]), [[cell(*item) for item in row.items()] for row in rows])
    else:
        say("No job matches.")


def printable_rows(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{k: printable(v) if isinstance(v, str) else v for k, v in row.items()} for row in rows]


def print_batches(states: list[BatchState], as_json: bool) -> None:
    if as_json:
        print_json([structs.asdict(state) for state in states])
        return
    rows = [[state.id, state.name, _moment(state.created), state.summary] for state in states]
    print_table(["ID", "NAME", "SUBMITTED", "JOBS"], rows)


def print_preview(pool: Pool, command: Any, points: Any) -> None:
    submission = pool._prepare_batch(command, points, dry=True)
    rows = [
        [
            each.verdict,
            " ".join(
                f"{name}={json.dumps(value, ensure_ascii=False)}"
                for name, value in each.params.items()
            ),
            each.reason,
        ]
        for each in submission.preview_rows()
    ]
    print_table(["WOULD BE", "PARAMS", "WHY"], rows)
    say(f"Nothing was submitted. It would be {submission.tally()}.")


def _summary(record: Record, why: str) -> dict[str, Any]:
    state = record.state
    return {
        **{name: getattr(state, name) for name in ("id", "name", "status", "queue", "priority")},
        **{name: getattr(state, name) for name in ("project", "tags", "created", "batch")},
        "cached": state.source is not None,
        "params": record.spec.params,
        "metrics": {name: curve.metric._asdict() for name, curve in record.curves.items()},
        "iterations": record.step,
        "elapsed": record.elapsed,
        "worker": record.worker,
        "why": why,
    }


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M:%S")
