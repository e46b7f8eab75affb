import math
import subprocess
import sys

import pytest

from benchmarks import targets
from benchmarks.comparisons import no_ops, peers, sweeps
from benchmarks.features import dashboard, environments, nodes, record
from benchmarks.load import large_requests, scale, sharing
from benchmarks.stage import Figures
from tests.support.cluster import REPOSITORY

OF_OTHER_PARTS = {*scale.STEPS.values(), large_requests.LONGEST, large_requests.FROM_AFAR}
OF_OTHER_PARTS |= {environments.BUILD, environments.ROUND_TRIP, environments.CAPTURE}
OF_OTHER_PARTS |= {record.SEARCH, record.LONGEST, record.IN_REDIS, dashboard.SHOWN, dashboard.IDLE}
OF_OTHER_PARTS |= {nodes.SPEED, nodes.GROWTH, sharing.CLAIM}
OF_OTHER_PARTS |= {sweeps.DIGITS, sweeps.CACHED, no_ops.COMMANDS}


def run_quickly(part):
    """Run a part of the benchmarks, and return its figures and the text of its verdicts."""
    command = [sys.executable, "-m", "benchmarks", "--quick", part]
    printed = subprocess.check_output(command, cwd=REPOSITORY, text=True)
    table, _, verdicts = printed.partition("\n\n")
    figures = {}
    for line in table.splitlines():
        if " is left out" not in line:
            measure, who, value = line.rsplit(": ", 2)
            figures[measure, who] = float(value.split()[0].replace(",", ""))
    assert all(map(math.isfinite, figures.values())), figures
    return figures, verdicts


@pytest.mark.long
def test_the_comparison_with_peers_measures_all_that_its_targets_need():
    figures, verdicts = run_quickly("peers")
    needed = {
        (measure, who)
        for ours, theirs, _, _ in targets.TARGETS
        for measure, who in filter(None, [ours, theirs])
        if measure not in OF_OTHER_PARTS and who != "Ray" and "everysec" not in who
    }
    assert needed <= set(figures)
    assert "no-op jobs a second: Jobyard to RQ" in verdicts


@pytest.mark.long
def test_the_benchmark_of_sweeps_judges_a_first_sweep_and_a_cached_one():
    figures, verdicts = run_quickly("digits")
    assert figures[sweeps.DIGITS, sweeps.SECOND] > 0
    assert f"{sweeps.DIGITS}: xargs to Jobyard" in verdicts
    assert sweeps.CACHED in verdicts


@pytest.mark.long
def test_the_benchmark_of_no_ops_measures_jobyard_and_xargs():
    figures, _ = run_quickly("no-ops")
    assert all(figures[no_ops.COMMANDS, who] > 0 for who in ("Jobyard", "xargs"))


@pytest.mark.long
def test_the_scale_benchmark_judges_every_step():
    _, verdicts = run_quickly("scale")
    for step in scale.STEPS.values():
        assert f"{step}: 100,000 to 1,000" in verdicts


@pytest.mark.long
def test_the_benchmark_of_sharing_judges_a_claim_by_owners_and_by_queued_jobs():
    figures, verdicts = run_quickly("sharing")
    assert verdicts.count(sharing.CLAIM) == 4
    assert all(figures[name, "50 owners"] > 0 for name in sharing.JOBS.values())


@pytest.mark.long
def test_the_benchmark_of_the_record_judges_searches_and_space():
    figures, verdicts = run_quickly("record")
    assert verdicts.count(record.SEARCH) == 5
    assert (
        figures[record.IN_REDIS, record.LONG_RUN] < 200 < figures[record.ON_DISK, record.LONG_RUN]
    )


@pytest.mark.long
def test_the_benchmark_of_large_requests_judges_each_of_them():
    _, verdicts = run_quickly("large")
    assert verdicts.count(large_requests.LONGEST) == 3
    assert verdicts.count(large_requests.FROM_AFAR) == 2


@pytest.mark.long
def test_the_benchmark_of_environments_judges_capturing_building_and_running():
    _, verdicts = run_quickly("environments")
    assert verdicts.count("environments: ") == 5


@pytest.mark.long
def test_the_benchmark_of_the_dashboard_judges_its_speed_and_each_idle_screen():
    _, verdicts = run_quickly("dashboard")
    assert (verdicts.count(dashboard.SHOWN), verdicts.count(dashboard.IDLE)) == (4, 4)


@pytest.mark.long
def test_the_fleet_benchmark_measures_the_load_on_redis_and_on_the_monitor():
    figures, _ = run_quickly("fleet")
    for load in ("quiet jobs", "a line and two metrics a second each"):
        assert ("fleet: % of a core for Redis", load) in figures
        assert figures["fleet: a monitor's round, ms", load] > 0


@pytest.mark.long
def test_the_overheads_benchmark_measures_every_service_and_both_floods():
    figures, _ = run_quickly("overheads")
    for service in ("server", "worker", "monitor"):
        assert figures["idle: MB", service] > 0
    floods = {who for measure, who in figures if measure == "flood: seconds"}
    assert floods == {"2 MB of output", "1,000 metric values"}


@pytest.mark.parametrize(
    ("measure", "ours", "verdict"),
    [
        (peers.JOBS, [0, 300, 301], "met"),
        (peers.JOBS, [298, 299, 9000], "MISSED"),
        (peers.ROUND_TRIP, [60], "met"),
        (peers.ROUND_TRIP, [61], "MISSED"),
    ],
)
def test_a_target_is_judged_by_the_ratio_of_medians(measure, ours, verdict):
    figures = Figures(quick=True)
    figures.add(measure, "RQ", 100)
    for sample in ours:
        figures.add(measure, "Jobyard", sample)
    [line] = targets.verdicts(figures)
    assert line.split()[0] == verdict


@pytest.mark.parametrize(("cache", "trips", "most"), [(False, 2, 102), (True, 4, 132)])
def test_the_count_of_redis_commands_for_a_job_does_not_grow(cluster, cache, trips, most):
    """Scripts, and the commands within them. A worker's heartbeats are taken out."""
    cluster.worker()
    pool = cluster.pool.options(cache=cache)
    pool.submit_batch(lambda x: x, [{"x": -1}]).results()
    with cluster.redis.monitor() as monitor:
        batch = pool.sweep(lambda x: x, x=list(range(50)))
        batch.results()
        cluster.redis.echo("end")
        scripts = []
        while (seen := monitor.next_command())["command"] != "ECHO end":
            if seen["client_type"] == "lua":
                scripts[-1].append(seen["command"])
            else:
                scripts.append([seen["command"]])
    ids = [job.id for job in batch]
    of_jobs = [script for script in scripts if any(job in " ".join(script) for job in ids)]
    of_jobs = [script for script in of_jobs if not any("description" in line for line in script)]
    assert 2 <= len(of_jobs) / 50 <= trips + 0.2
    assert sum(map(len, of_jobs)) / 50 <= most


@pytest.mark.timeout(900)
@pytest.mark.long
def test_the_benchmark_of_nodes_compares_a_checkpoint_with_scp():
    figures, verdicts = run_quickly("nodes")
    assert figures[nodes.SPEED, nodes.OURS] > 0
    assert f"{nodes.OURS} to {nodes.SCP}" in verdicts
