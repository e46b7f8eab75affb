"""The ratios that Jobyard is held to."""

from benchmarks.comparisons import no_ops, sweeps
from benchmarks.comparisons import peers as p
from benchmarks.features import dashboard as d
from benchmarks.features import environments as e
from benchmarks.features import nodes as n
from benchmarks.features import record as r
from benchmarks.load import sharing as s
from benchmarks.load.large_requests import FAN_IN, FAN_OUTS, FETCHING, FROM_AFAR, LONGEST, STOPPING
from benchmarks.load.scale import STEPS

MORE, LESS = "at least", "at most"


def _on_redis(suffix):
    ours, rq, celery = (name + suffix for name in ("Jobyard", "RQ", "Celery"))
    return [
        ((p.JOBS, ours), (p.JOBS, rq), MORE, 3),
        ((p.ROUND_TRIP, ours), (p.ROUND_TRIP, rq), LESS, 0.6),
        ((p.SUBMITTED, ours), (p.SUBMITTED, celery), MORE, 2),
        ((p.HITS, ours), (p.SUBMITTED, celery), MORE, 3),
    ]


TARGETS = [
    ((sweeps.DIGITS, "xargs"), (sweeps.DIGITS, "Jobyard"), MORE, 2),
    ((sweeps.CACHED, sweeps.README), None, LESS, 1000),
    ((no_ops.COMMANDS, "Jobyard"), (no_ops.COMMANDS, "HyperQueue"), MORE, 0.8),
    *_on_redis(""),
    *_on_redis(", everysec"),
    ((p.SKLEARN, "Jobyard"), (p.SKLEARN, "RQ"), MORE, 30),
    *(((p.SHARDS, who), (p.JOBS, "Ray"), MORE, 1.5) for who in ("Jobyard", "with counters")),
    ((p.MAPPED, "Jobyard"), (p.JOBS, "Ray"), MORE, 10),
    ((p.STOP, "Jobyard"), (p.ROUND_TRIP, "Jobyard"), LESS, 3),
    ((p.LARGE, "Jobyard"), (p.ROUND_TRIP, "Jobyard"), LESS, 5),
    *(((name, "100,000"), (name, "1,000"), LESS, 1.5) for name in STEPS.values()),
    *(((s.CLAIM, s.case(50, size)), (s.CLAIM, s.case(1, size)), LESS, 1.2) for size in s.SIZES),
    *(
        ((s.CLAIM, s.case(owners, 100_000)), (s.CLAIM, s.case(owners, 1000)), LESS, 1.2)
        for owners in s.OWNERS
    ),
    *(((LONGEST, who), None, LESS, 100) for who in (*FAN_OUTS, FAN_IN)),
    *(((FROM_AFAR, who), None, LESS, 10) for who in (STOPPING, FETCHING)),
    *(((p.MEMORY, who), None, LESS, 2500) for who in ("alone", "in a batch")),
    ((p.COMMAND, "jobyard ls"), (p.COMMAND, "import redis"), LESS, 2),
    ((p.COMMAND, "jobyard --help"), (p.COMMAND, "import redis"), LESS, 1),
    *(((r.SEARCH, f"{name} of 100,000 jobs"), None, LESS, 2000) for name in r.CONDITIONS),
    *(
        ((r.SEARCH, f"{name} of 100,000 jobs"), (r.SEARCH, f"{name} of 10,000 jobs"), LESS, 10)
        for name in r.CONDITIONS
    ),
    ((r.LONGEST, "100,000 jobs"), None, LESS, 100),
    ((r.IN_REDIS, r.LONG_RUN), None, LESS, 200),
    ((e.BUILD, "Jobyard"), (e.BUILD, "uv pip sync"), LESS, 1.2),
    *(((e.ROUND_TRIP, who), (e.ROUND_TRIP, e.WITHOUT), LESS, 1.1) for who in e.BUILT),
    *(((e.CAPTURE, who), None, LESS, 20) for who in e.SUBMISSIONS),
    ((d.SHOWN, d.TABLE), None, LESS, 1000),
    *(((d.SHOWN, who), None, LESS, 1500) for who in (d.CURVES, f"{d.CURVES}, running")),
    ((d.SHOWN, d.POINT), None, LESS, 2000),
    *(((d.IDLE, screen), None, LESS, 2) for screen in d.SCREENS),
    ((n.SPEED, n.OURS), (n.SPEED, n.SCP), MORE, 0.7),
    *(((n.GROWTH, who), None, LESS, 50) for who in n.ENDS),
]


def verdicts(figures):
    for ours, theirs, side, bound in TARGETS:
        value, base = figures.median(*ours), figures.median(*theirs) if theirs else 1
        if value is not None and base is not None:
            is_met = value / base >= bound if side == MORE else value / base <= bound
            against = f" to {theirs[1]}" if theirs else ""
            yield (
                f"{'met   ' if is_met else 'MISSED'} {ours[0]}: {ours[1]}{against}: "
                f"{value / base:,.2f}, and should be {side} {bound:,}"
            )
