"""The routes that list, describe and change jobs, and the stream of changes."""

import json

import pytest

from tests.support.cluster import jobyard
from tests.support.inside import ended, until
from tests.support.web.dashboard import Dashboard
from tests.support.web.trainings import diverge, stepwise, train


def drafts(pool, count, **options):
    return pool.options(draft=True, **options).sweep(["true"], n=list(range(count)))


def test_jobs_have_the_json_that_the_commands_print(ui, pool):
    jobs = [pool.submit(diverge), pool.run(r"printf x > $(printf 'caf\351')")]
    for job in jobs:
        job.wait()
        assert ui.get(f"/jobs/{job.id[:8]}") == json.loads(jobyard("show", job.id, "--json").stdout)
    assert ui.get("/jobs") == json.loads(jobyard("ls", "--json").stdout)


def test_a_cursor_goes_through_every_match_once_while_jobs_come_and_go(ui, pool):
    batch = drafts(pool, 12)
    response, seen = ui.api.get("/jobs", params={"limit": 4, "where": "n!=5"}), []
    while True:
        seen[:0] = [job["params"]["n"] for job in response.json()]
        if "next" not in response.links:
            break
        pool.get_job(response.json()[0]["id"]).delete()
        drafts(pool, 1)
        response = ui.api.get(ui.url + response.links["next"]["url"])
    assert seen == [n for n in range(12) if n != 5]
    assert len(ui.get("/jobs", batch=batch.id, status="created,failed")) == 10


@pytest.mark.parametrize(
    ("request_line", "body", "status", "words"),
    [
        ("GET /jobs/ffff", None, 404, "There is no job 'ffff'"),
        ("GET /jobs?stauts=failed", None, 400, "Did you mean 'status'?"),
        ("GET /jobs?status=done", None, 400, "status"),
        ("GET /jobs?limit=1000000", None, 400, "limit: "),
        ("GET /jobs?cursor=abc", None, 400, "cursor: "),
        ("GET /jobs?where=acc", None, 400, "is not a condition"),
        ("GET /jobs?batch=nothing", None, 404, "There is no batch"),
        ("GET /table?search=m>1", None, 400, "No job has a parameter or a metric 'm'"),
        ("GET /table?over=seed", None, 400, "no parameter 'seed'"),
        ("GET /table?page=0", None, 400, "page: "),
        ("GET /jobs/ID/curve", None, 400, "metric"),
        ("GET /jobs/ID/curve?metric=loss&points=1", None, 400, "points: "),
        ("GET /jobs/ID/log?attempt=3", None, 404, "has no attempt 3"),
        ("GET /jobs/ID/files/content?path=../../etc/passwd", None, 404, "has no file"),
        ("GET /jobs/ID/stop", None, 405, "Not Allowed"),
        ("POST /jobs/ID/resume", None, 409, "Launch it."),
        ("POST /jobs/ID/clone", b'{"params": {"n": "[1"}}', 400, "well-formed"),
        ("POST /jobs/ID/clone", b'{"parms": {}}', 400, "parms"),
        ("POST /selection/delete", b'{"ids": []}', 400, "ids"),
        ("POST /selection/delete", b"{", 400, "truncated"),
        ("POST /selection/delete", b"", 400, "needs a body"),
        ("POST /selection/label", b'{"ids": ["000000000000"], "name": ""}', 400, "name"),
        ("POST /selection/stop", b'{"ids": ["3f2a"]}', 400, "length"),
        ("GET /comparison?jobs=3f2a", None, 400, "whole id"),
        pytest.param("POST /jobs/ID/clone", b'{"params":' + b"[" * 10**5, 400, "deeply", id="deep"),
        pytest.param("POST /selection/stop", b" " * 2_000_000, 413, "Too Large", id="large"),
        ("PUT /queues/a b/pause", b'{"paused": true}', 400, "not a queue's name"),
        ("PUT /workers/nobody/drain", b'{"draining": true}', 404, "no live worker"),
    ],
)
def test_a_bad_request_is_told_what_is_wrong(ui, pool, request_line, body, status, words):
    [job] = drafts(pool, 1)
    method, path = request_line.replace("ID", job.id).split(" ", 1)
    response = ui.api.request(method, path, content=body)
    assert response.status_code == status, response.text
    assert words in response.json()["detail"]


def test_a_job_can_be_stopped_resumed_reset_and_launched(ui, pool, gate):
    job = pool.submit(stepwise, gate)
    until(lambda: job.metrics)
    assert ui.post(f"/jobs/{job.id}/stop")["status"] in ("stopping", "stopped")
    assert ended(job).status == "stopped"
    gate.open()
    ui.post(f"/jobs/{job.id}/resume")
    assert ended(job).status == "completed"
    assert ui.post(f"/jobs/{job.id}/reset")["metrics"] == {}
    ui.post(f"/jobs/{job.id}/launch")
    assert len(ended(job).attempts) == 3


def test_a_job_that_refuses_or_is_gone_holds_up_no_other(ui, pool):
    stopped, draft = drafts(pool, 2, queue="nobody")
    stopped.stop()
    outcome = ui.post("/selection/resume", ids=["0" * 12, draft.id, stopped.id])
    assert (outcome["changed"], outcome["refused"], len(outcome["reasons"])) == (1, 2, 2)
    assert stopped.status == "queued"


def test_a_clone_of_a_job_with_its_submitters_packages_keeps_those(ui, pool):
    parent = pool.options(environment="mine", queue="nobody").run(["true"])
    clone = ui.post(f"/jobs/{parent.id}/clone")
    assert clone["environment"]["name"] == "original"
    assert (
        clone["environment"]["packages"] == ui.get(f"/jobs/{parent.id}")["environment"]["packages"]
    )


def test_a_clone_has_its_parents_secret_and_not_the_servers(cluster, monkeypatch):
    cluster.worker()
    ui = Dashboard(cluster, KEY="of-the-server")
    monkeypatch.setenv("KEY", "of-the-submitter")
    parent = cluster.pool.options(secrets=["KEY"], draft=True).run("echo $KEY | tr a-z A-Z")
    clone = cluster.pool.get_job(ui.post(f"/jobs/{parent.id}/clone", launch=True)["id"])
    assert "OF-THE-SUBMITTER" in ended(clone).logs()


def test_a_comparison_prefers_jobs_that_have_run_to_newer_ones_that_have_not(ui, pool, gate):
    old, running = ended(pool.submit(train, lr=0.1)), pool.submit(stepwise, gate)
    until(lambda: running.metrics)
    drafts(pool, 60).stop()
    drafts(pool, 60)
    for search, count in (("", 20), ("created>1d", 100)):
        comparison = ui.get("/comparison", search=search)
        assert [entry["jobs"] for entry in comparison["entries"][:2]] == [[old.id], [running.id]]
        assert len(comparison["entries"]) == count
        assert comparison["caveats"][0].startswith(f"Only {count} ")


def test_no_route_shows_a_secret(ui, pool, monkeypatch):
    monkeypatch.setenv("KEY", "hunter2hunter2")
    job = ended(pool.options(secrets=["KEY"]).run("echo $KEY; exit 1"))
    clone = ui.post(f"/jobs/{job.id}/clone")["id"]
    for part in ("", "/log", "/traceback", f"/diff/{clone}"):
        assert "hunter2" not in json.dumps(ui.get(f"/jobs/{job.id}{part}"))


def test_the_table_has_pages_and_sorts_across_them(ui, pool):
    drafts(pool, 205)

    def numbers(**params):
        table = ui.get("/table", **params)
        return [int(row["cells"][0]) for row in table["rows"]], table["has_more"]

    assert numbers() == (list(range(204, 104, -1)), True)
    assert numbers(page=3) == ([4, 3, 2, 1, 0], False)
    assert numbers(page=3, sort="n") == ([200, 201, 202, 203, 204], False)
    assert numbers(page=4) == numbers(page=4, sort="n") == ([], False)


def test_jobs_that_lack_the_sorted_column_come_last_even_on_a_page_of_their_own(ui, pool):
    job = ended(pool.submit(train, lr=0.1))
    drafts(pool, 101)
    first, second = (ui.get("/table", sort="-loss:max", page=page) for page in (1, 2))
    assert first["rows"][0]["jobs"] == [job.id]
    assert "loss:max" in [column["name"] for column in first["columns"]]
    assert len(second["rows"]) == 2


def test_groups_can_be_sorted_by_a_metric_that_no_job_has_logged_yet(ui, pool):
    pool.options(draft=True).sweep(train, lr=[0.1, 0.2], seed=[0, 1])
    table = ui.get("/table", over="seed", sort="-acc", columns=["lr", "acc"])
    assert [row["cells"] for row in table["rows"]] == [["0.1"], ["0.2"]]
    assert "no column 'acc'" in table["caveats"][0]


def test_a_condition_on_a_metric_chooses_among_groups_and_not_among_their_seeds(ui, pool):
    pool.sweep(train, lr=[0.1, 0.2], seed=[0, 2]).wait()
    [row] = ui.get("/table", over="seed", search="loss<0.205")["rows"]
    assert len(row["jobs"]) == 2
    assert "0.110 ± 0.014" in row["cells"]


def test_the_stream_tells_of_every_kind_of_change(ui, pool, gate):
    [draft] = drafts(pool, 1)
    running = pool.submit(stepwise, gate)
    until(lambda: running.metrics)

    def is_told(action, ids, only_output=False):
        with ui.changes() as events:
            assert next(events)["everything"]
            action()
            expected = {"ids": ids, "only_output": only_output}
            return any(expected.items() <= event.items() for event in events)

    assert is_told(lambda: gate.mark("step"), [running.id], only_output=True)
    assert is_told(gate.open, [running.id])
    running.wait()
    assert is_told(lambda: draft.update(note="new"), [draft.id])
    assert is_told(running.delete, [running.id])
    assert is_told(lambda: pool.options(draft=True).run(["true"]), [])


def test_the_stream_and_the_routes_report_an_outage_and_recover(cluster):
    ui = Dashboard(cluster)
    with ui.changes() as events:
        next(events)
        cluster.kill_server()
        assert (
            "Cannot reach the pool"
            in next(event for event in events if event["problem"])["problem"]
        )
        assert ui.api.get("/jobs").status_code == 503
        cluster.start_server()
        assert next(event for event in events if not event["problem"])["everything"]
    assert ui.get("/jobs") == []
    until(lambda: cluster.redis.pubsub_numpat() == 0, what="the closed stream to unsubscribe")
    ui.stop()


def test_the_openapi_document_describes_the_json_of_a_job(ui, pool):
    [job] = drafts(pool, 1)
    document = ui.get("/schema/openapi.json")
    answer = document["paths"]["/api/v1/jobs/{id}"]["get"]["responses"]["200"]
    name = answer["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
    assert (
        document["components"]["schemas"][name]["properties"].keys()
        == ui.get(f"/jobs/{job.id}").keys()
    )
