"""The report as one HTML page that needs no network."""

import html
import json
import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from string import Template
from typing import Any

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.record import BatchState, Record
from tasks_pkg.model.states import Status
from tasks_pkg.model.values.text import printable, show_pairs, show_value
from tasks_pkg.model.values.units import counted, show_duration
from tasks_pkg.report import figures
from tasks_pkg.report.goals import Goal, guess_goal
from tasks_pkg.report.runs import Run
from tasks_pkg.report.table import rows_of
from tasks_pkg.scheduling.explain import explain_end

_CHARTED_PARAMS = 8


def render(
    state: BatchState, runs: Sequence[Run], metrics: Sequence[str], goal: Goal | None
) -> str:
    try:
        from plotly.offline import get_plotlyjs
    except ImportError:
        raise JobyardError("A report needs Plotly. Run: pip install plotly") from None

    records = [run.record for run in runs]
    goal = goal or guess_goal(metrics)
    best = goal.best(records) if goal else None
    best_id = best.state.id if best else None
    params = figures.varying_params(runs)
    labels = {run.record.state.id: _label(run, params, state) for run in runs}
    charts: list[figures.Figure] = []

    def section(title: str, some: Iterable[figures.Figure | None], layout: str) -> str:
        start = len(charts)
        charts.extend(filter(None, some))
        slots = "".join(f'<div id="chart{at}"></div>' for at in range(start, len(charts)))
        return f'<h2>{_escape(title)}</h2><div class="{layout}">{slots}</div>' if slots else ""

    sections = [
        section(
            "Curves", (figures.curves(runs, name, labels, best_id) for name in metrics), "halves"
        )
    ]
    if metrics:
        dots = (
            figures.against(runs, metrics[0], name, labels, best_id)
            for name in params[:_CHARTED_PARAMS]
        )
        sections.append(section(f"{metrics[0]} against each parameter", dots, "halves"))
    sections.append(section("Timeline by worker", [figures.timeline(runs, labels)], "whole"))
    sections.append(section("Time of each stage", [figures.stages(runs)], "whole"))

    summary = _summary(state, records)
    if goal and best:
        word = "Highest" if goal.sign > 0 else "Lowest"
        summary += f"<p class=best>{word} {_escape(goal.metric)}: <b>{goal.value(best):.5g}</b>, "
        summary += f"with {_escape(labels[best.state.id])} (job {best.state.id})</p>"
    return Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8")).substitute(
        title=_escape(state.name),
        summary=summary,
        table=_table(records, best_id),
        charts="".join(sections),
        failures=_failures(runs, labels),
        figures=json.dumps(charts, separators=(",", ":")).replace("<", "\\u003c"),
        plotly=get_plotlyjs(),
    )


def _label(run: Run, params: Sequence[str], state: BatchState) -> str:
    record = run.record
    if record.state.name not in (state.name, record.spec.title):
        return record.state.name
    values = {name: run.params[name] for name in params if name in run.params}
    return show_pairs(values) or record.state.id


def _summary(state: BatchState, records: Sequence[Record]) -> str:
    hits = [record for record in records if record.state.source]
    ran = sum(record.elapsed or 0 for record in records if not record.state.source)
    saved = show_duration(sum(record.elapsed or 0 for record in hits))
    facts = [f"{counted(state.size, 'job')}: {state.summary}", f"{show_duration(ran)} of running"]
    facts += [f"{len(hits):,} from the cache, which saved {saved}"] if hits else []
    submitted = datetime.fromtimestamp(state.created).strftime("%Y-%m-%d %H:%M")
    return f"<p class=quiet>Batch {state.id}, submitted {submitted}</p><p>{' · '.join(facts)}</p>"


def _table(records: Sequence[Record], best: str | None) -> str:
    def cell(column: str, value: Any) -> str:
        if value is None:
            return "<td></td>"
        if type(value) in (int, float):
            text = show_duration(value) if column == "time" else show_value(value)
            rank = "" if isinstance(value, float) and math.isnan(value) else json.dumps(value)
            return f'<td class=number data-rank="{rank}">{text}</td>'
        style = f' class="{value}"' if column == "status" else ""
        return f"<td{style}>{_escape(show_value(value))}</td>"

    rows = rows_of(records)
    header = "".join(f"<th><button>{_escape(column)}</button></th>" for column in rows[0])
    body = "".join(
        f"<tr{' class=best' * (row['id'] == best)}>"
        f"{''.join(cell(*item) for item in row.items())}</tr>"
        for row in rows
    )
    return f"<table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"


def _failures(runs: Sequence[Run], labels: dict[str, str]) -> str:
    failed = [run for run in runs if run.record.state.status is Status.FAILED]
    items = "".join(
        f"<details{' open' * (len(failed) <= 3)}><summary>"
        f"<b>{_escape(labels[run.record.state.id])}</b> "
        f"(job {run.record.state.id}) {_escape(explain_end(run.record))}</summary>"
        f"<pre>{_escape(run.traceback)}</pre></details>"
        for run in failed
    )
    return f"<h2>Failures</h2>{items}" if failed else ""


def _escape(text: str) -> str:
    return html.escape(printable(text))
