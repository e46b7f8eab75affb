"""No older worker runs a job with an option that it does not know, whoever handles the job."""

import pytest

from tests.compat.release import install_today
from tests.support.inside import until

SUBMIT = """
import json, sys
from tasks_pkg import Pool
pool, options = Pool(), json.loads(sys.argv[1])
after = [pool.get_job(job) for job in sys.argv[2:]]
print(pool.options(version="new", after=after, **options).run(["true"]).id)
"""


@pytest.fixture(scope="session")
def later(tmp_path_factory):
    """Today's code, changed so that `version` counts as an option that older code lacks."""
    installation = install_today(tmp_path_factory.mktemp("installed") / "later")
    module = installation.packages / "tasks_pkg/model/capabilities.py"
    assert module.read_text().count(" timeout version\n") == 1
    module.write_text(module.read_text().replace(" timeout version\n", " timeout\n"))
    return installation


def run_plain_jobs(cluster):
    """Show that the workers are taking jobs, also those that were queued after ours."""
    jobs = [cluster.pool.options(cpus=cpus).run(["true"]) for cpus in (None, 0.5, None, 0.5)]
    assert all(job.wait(60) for job in jobs)


def test_neither_the_release_nor_today_runs_it_and_a_later_worker_does(cluster, release, later):
    release.monitor(cluster)
    release.worker(cluster, wait=False)
    cluster.worker(wait=False)
    job = cluster.pool.get_job(later.script(SUBMIT, "{}", cluster=cluster))
    until(lambda: len(cluster.pool.list_workers()) == 2)
    run_plain_jobs(cluster)
    assert job.attempts == []
    assert "Waits for a worker that supports version" in job.why()

    worker = later.worker(cluster)

    assert job.wait(60)
    assert (job.status, job.worker) == ("completed", worker.name)


def test_the_releases_scripts_cannot_hand_it_to_the_releases_worker(cluster, release, later):
    first = cluster.pool.options(draft=True).run(["true"])
    dependent = later.script(SUBMIT, "{}", first.id, cluster=cluster)
    draft = later.script(SUBMIT, '{"draft": true, "queue": "other"}', cluster=cluster)
    restarted = later.script(SUBMIT, "{}", cluster=cluster)
    release.worker(cluster)

    release.script(
        f"""
from tasks_pkg import Pool
pool = Pool()
pool.get_job("{draft}").launch("default")
pool.get_job("{restarted}").stop().resume().reset().launch()
pool.pause("default")
pool.unpause("default")
pool.get_job("{first.id}").launch().wait()
print([job.why() for job in pool.list_jobs()])
""",
        cluster=cluster,
    )

    run_plain_jobs(cluster)
    jobs = [cluster.pool.get_job(job) for job in (dependent, draft, restarted)]
    assert [(job.status, job.attempts) for job in jobs] == [("queued", [])] * 3


@pytest.mark.parametrize(
    ("line", "flags", "printed"),
    [(["echo"], "hydra", "layers=[1,2]\n"), (["echo", "{layers*}"], True, "1 2\n")],
)
def test_the_release_lists_a_newer_kind_of_command_and_does_not_run_it(
    cluster, release, line, flags, printed
):
    release.worker(cluster)
    job = cluster.pool.options(flags=flags).run(line, {"layers": [1, 2]})
    listing = "from tasks_pkg import Pool; print(Pool().list_jobs()[0].params)"
    assert release.script(listing, cluster=cluster) == "{'layers': [1, 2]}"
    run_plain_jobs(cluster)
    assert job.attempts == []

    cluster.worker()

    assert job.wait(60)
    assert job.logs() == printed
    assert job.clone().launch().wait(60)
    assert cluster.pool.list_jobs(limit=1)[0].logs() == printed
