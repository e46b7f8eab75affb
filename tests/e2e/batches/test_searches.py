"""Random searches, and the batch files of other tools, from the command line."""

import json

import pytest

from tests.support.cluster import jobyard


def test_asking_for_more_samples_runs_only_the_new_ones(pool):
    axes = "lr=log_uniform(1e-4,1)", "depth=range(1,4)", "--", "echo"
    jobyard("sweep", "--wait", "--samples", 2, *axes)
    more = jobyard("sweep", "--wait", "--samples", 3, *axes).stdout.strip()
    assert [job.cached for job in pool.get_batch(more)] == [True, True, False]


@pytest.mark.parametrize(
    ("macro", "program"), [("${args_json}", "echo"), ("${args_json_file}", "cat")]
)
def test_a_wandb_sweep_can_pass_its_parameters_as_json(pool, project, macro, program):
    sweep = {"method": "grid", "command": [program, macro], "parameters": {"x": {"value": "a b"}}}
    project.write({"sweep.yaml": json.dumps(sweep | {"entity": "lab"})})
    done = jobyard("batch", "--wait", "sweep.yaml")
    assert "sweep.yaml: The key 'entity' is ignored." in done.stderr
    assert pool.get_batch(done.stdout.strip()).results() == [{"x": "a b"}]


def test_a_hyperctl_job_gets_its_name_its_params_and_an_ignored_asset(pool, project):
    jobs = [{"name": "first", "params": {"tol": 1}, "assets": ["data.txt"]}]
    line = 'cat data.txt; echo "$HYPERCTL_JOB_NAME $JOBYARD_PARAMS"'
    text = json.dumps({"job_command": line, "jobs": jobs})
    project.write({"batch.json": text, "data.txt": "rows\n", ".gitignore": "data.txt"})
    batch = pool.get_batch(jobyard("batch", "--wait", "batch.json").stdout.strip())
    assert batch["first"].logs() == 'rows\nfirst {"tol": 1}\n'
