"""A job that names no environment takes the node's, and its submitter's if no node will do."""

import json

import pytest

from tasks_pkg import JobFailed
from tests.support.cluster import jobyard
from tests.support.environments.lab import builds_in, built_on

REPORT = "--", "python", "report.py"


def test_a_job_takes_the_nodes_packages_and_its_log_notes_other_versions(lab):
    lab.index.publish("linter", "2.0")
    lab.submitter.install("linter==1.0")
    lab.node("alpha==2.0", "linter==2.0")
    job = lab.run(*REPORT)
    assert job.result() == {"alpha": "2.0"}
    note = "It imported other versions than its submitter has: alpha 2.0 instead of 1.0. "
    assert note in job.logs()
    assert note in job.why()


def test_the_log_is_silent_if_what_was_imported_is_the_same(lab):
    lab.node("alpha==1.0", "linter")
    job = lab.run(*REPORT)
    job.result()
    assert "jobyard:" not in job.logs()


def test_a_workers_setting_gives_the_submitters_unless_the_job_asks_for_the_nodes(lab):
    lab.node("alpha==2.0", JOBYARD_ENVIRONMENT="mine")
    job = lab.run("--draft", *REPORT)
    assert "the environment that its worker chooses" in jobyard("show", job.id).stdout
    assert job.launch().result() == {"alpha": "1.0"}
    assert "the environment mine" in jobyard("show", job.id).stdout
    assert lab.run("--environment", "node", *REPORT).result() == {"alpha": "2.0"}


@pytest.mark.parametrize(
    "command", [REPORT, ("--", "alpha-version"), ("--", "true && alpha-version")]
)
def test_a_bare_node_runs_it_again_with_the_submitters_packages(lab, command):
    lab.node()
    job = lab.run(*command)
    job.result()
    assert [attempt.node_fault for attempt in job.attempts] == [True, False]
    assert "It runs again with the environment mine, at no cost" in job.attempts[0].detail
    assert json.loads(jobyard("show", job.id, "--json").stdout)["environment"]["name"] == "mine"


def test_it_runs_again_if_a_library_has_put_the_error_in_its_own_words(lab):
    code = "try: import alpha\nexcept ImportError: raise ImportError('Use pip to install it.')"
    lab.project.write({"report.py": code})
    lab.node()
    assert lab.run(*REPORT).result() is None


def test_it_runs_again_if_the_command_names_the_submitters_python(lab):
    lab.node()
    assert lab.run("--", lab.submitter.python, "report.py").result() == {"alpha": "1.0"}


def test_a_function_that_cannot_even_be_loaded_runs_again_too(lab):
    lab.node()
    [job] = lab.script("""
        import alpha
        print(pool.submit(lambda: alpha.VERSION).id)
    """)
    assert job.result() == "1.0"


def test_the_rest_of_its_batch_follows_at_once(lab):
    batch = lab.sweep(f"n={','.join(map(str, range(20)))}", *REPORT)
    lab.node()
    assert batch.results() == [{"alpha": "1.0"}] * 20
    assert sum(len(job.attempts) for job in batch) == 21
    assert builds_in(*batch) == 1


def test_another_node_that_has_the_package_comes_first(lab):
    bare = lab.node()
    lab.node("alpha==2.0")
    assert lab.sweep("n=1,2,3,4,5,6", *REPORT).results() == [{"alpha": "2.0"}] * 6
    assert built_on(bare) == []


def test_two_bare_nodes_both_take_part_afterwards(lab):
    nodes = lab.node(), lab.node()
    batch = lab.sweep(f"n={','.join(map(str, range(60)))}", *REPORT)
    assert batch.results() == [{"alpha": "1.0"}] * 60
    assert {job.worker for job in batch} == {node.name for node in nodes}


def test_a_package_that_the_submitter_lacks_too_fails_without_a_build(lab):
    node = lab.node()
    job = lab.run("--", "python", "-c", "import linter")
    with pytest.raises(JobFailed, match="No module named 'linter'"):
        job.result()
    assert (len(job.attempts), built_on(node)) == (1, [])


def test_a_job_that_asks_for_the_nodes_packages_fails_with_a_hint(lab):
    lab.node()
    with pytest.raises(JobFailed, match='To use that, set environment="mine"'):
        lab.run("--environment", "node", *REPORT).result()


def test_a_fallback_that_cannot_be_built_fails_only_the_jobs_that_need_it(lab, tmp_path):
    lab.project.write({"some.py": "import sys\nif sys.argv[2] in '25': import alpha"})
    batch = lab.sweep("n=1,2,3,4,5,6", "--", "python", "some.py")
    (empty := tmp_path / "empty").mkdir()
    node = lab.node(JOBYARD_WHEELS=empty)
    assert batch.wait(60)
    assert [job.params["n"] for job in batch if job.status == "failed"] == [2, 5]
    assert "it lacks the module alpha" in batch[4].why()
    assert builds_in(*batch) == 1
    node.python.install("alpha")
    assert batch.resume().results() == [None] * 6


@pytest.mark.parametrize(
    "files",
    [
        {"top_level.txt": b"\xff"},
        {"direct_url.json": b'{"url": "https://lab.test", "vcs_info": {"vcs": "git"}}'},
        {"direct_url.json": b'{"url": "file:///gone"}', "entry_points.txt": b"[a]\nnonsense"},
        {"direct_url.json": b'{"url": "file:///gone"}', "WHEEL": b"Tag: a-b-c\nTag: d"},
        {"../../../../conda-meta/empty.json": b""},
    ],
)
def test_damaged_metadata_does_not_stop_a_job_that_needs_no_build(lab, files):
    for name, data in files.items():
        path = lab.submitter.packages / "alpha-1.0.dist-info" / name
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_bytes(data)
    lab.cluster.worker()
    assert lab.run("--cache", *REPORT).result() == {"alpha": "1.0"}
