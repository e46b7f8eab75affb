"""The token, the checks of hosts and origins, and the command's life."""

import pickle
import re
import socket
import stat
import subprocess

import httpx
import psutil
import pytest

from tests.support.cluster import BIN, jobyard
from tests.support.inside import ended, until
from tests.support.web.dashboard import Dashboard


@pytest.fixture
def stranger(ui):
    with httpx.Client(base_url=ui.url, trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def visitor(ui, stranger):
    """A client that has only the cookie, as a browser does."""
    stranger.get("/", params={"token": ui.token})
    return stranger


def test_every_route_needs_the_token(ui, stranger):
    paths = ui.get("/schema/openapi.json")["paths"]
    requests = [(method, path) for path, methods in paths.items() for method in methods]
    requests += [("get", path) for path in ("/", "/static/any/main.js", "/nothing")]
    assert len(requests) > 30
    for method, path in requests:
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xe9"}):
            response = stranger.request(method, path, headers=headers)
            assert response.status_code == 401, path
            assert "jobyard ui" in response.text


def test_the_api_takes_no_token_from_its_address(ui, stranger):
    assert stranger.get("/api/v1/jobs", params={"token": ui.token}).status_code == 401


def test_a_link_moves_its_token_to_a_cookie_and_keeps_its_view(ui, stranger):
    response = stranger.get("/compare", params={"search": "lr=0.1", "token": ui.token})
    assert (response.status_code, response.headers["location"]) == (303, "/compare?search=lr%3D0.1")
    assert "HttpOnly" in response.headers["set-cookie"]
    assert stranger.get("/api/v1/jobs").json() == []


def test_a_link_never_leads_to_another_host(ui, stranger):
    for path in ("//elsewhere.invalid", "/%5Celsewhere.invalid", "/%2Felsewhere.invalid"):
        location = stranger.get(f"{ui.url}{path}?token={ui.token}").headers["location"]
        assert location in ("/elsewhere.invalid", "/%5Celsewhere.invalid")


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9000", 200),
        ("[::1]:9000", 200),
        ("elsewhere.invalid", 403),
        ("127.0.0.1.elsewhere.invalid", 403),
        ("192.0.2.1", 403),
        ("", 403),
    ],
)
def test_only_names_of_loopback_are_answered(ui, host, status):
    assert ui.api.get("/jobs", headers={"Host": host}).status_code == status


def test_only_the_dashboards_own_page_can_use_the_cookie_for_a_change(ui, pool, visitor):
    job = pool.options(queue="nobody").run(["true"])
    path = f"/api/v1/jobs/{job.id}/stop"
    for origin in (None, "null", "http://elsewhere.invalid", "http://127.0.0.1:1"):
        assert visitor.post(path, headers={"Origin": origin} if origin else {}).status_code == 403
    assert job.status == "queued"
    assert visitor.post(path, headers={"Origin": ui.url}).json()["status"] == "stopped"


def test_the_page_allows_only_its_own_scripts_and_no_frame(visitor):
    policy = visitor.get("/").headers["content-security-policy"]
    assert "default-src 'self'" in policy
    assert "script-src" not in policy
    assert "frame-ancestors 'none'" in policy


def test_nothing_outside_the_static_folder_is_served(visitor):
    static = re.search(r"/static/\w+", visitor.get("/").text)[0]
    assert visitor.get(f"{static}/core/dom.js").status_code == 200
    for path in ("..%2Faccess.py", "%2E%2E/access.py", "core"):
        assert visitor.get(f"{static}/{path}").status_code == 404


class Trap:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return eval, (f"__import__('os').makedirs({self.path!r}, exist_ok=True)",)


def test_the_server_unpickles_no_argument_result_or_exception(ui, pool, tmp_path):
    trap = tmp_path / "sprung"

    def run(fails, unused):
        if fails:
            raise ValueError(Trap(str(trap)))
        return Trap(str(trap))

    jobs = [pool.submit(run, fails=fails, unused=Trap(str(trap))) for fails in (False, True)]
    assert [ended(job).status for job in jobs] == ["completed", "failed"]
    trap.rmdir()
    for job in jobs:
        for part in ("", "/traceback", "/log", "/code", f"/diff/{jobs[0].id}"):
            ui.get(f"/jobs/{job.id}{part}")
        ui.post(f"/jobs/{job.id}/clone", params={"fails": "false"})
    for path in ("/jobs", "/table", "/comparison", "/pool", "/doctor"):
        ui.get(path)
    assert not trap.exists()
    pickle.loads(pickle.dumps(Trap(str(trap))))
    assert trap.exists()


def test_the_token_is_private_and_lasts_until_it_is_replaced(cluster):
    ui = Dashboard(cluster)
    first = ui.token
    assert stat.S_IMODE((cluster.folder / "home/ui/token").stat().st_mode) == 0o600
    with ui.changes() as events:
        next(events)
        ui.stop()  # An open stream does not hold it up.
    ui.start()
    assert ui.token == first
    ui.stop()
    ui.start("--new-token")
    assert ui.api.get("/jobs", headers={"Authorization": f"Bearer {first}"}).status_code == 401


def test_it_listens_only_on_the_address_and_under_the_names_that_it_is_given(cluster):
    ui = Dashboard(cluster, "--host", "127.0.0.2", "--allow-host", "Lab.invalid")
    assert ui.url == f"http://127.0.0.2:{ui.port}"
    assert ui.api.get("/jobs", headers={"Host": "lab.invalid:80"}).status_code == 200
    listening = psutil.Process(ui.process.pid).net_connections("tcp")
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.2"}


def test_a_port_that_is_taken_is_named(shared):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        printed = jobyard("ui", "--port", port, code=1).stderr
    assert f"port {port}: Address already in use" in printed


def test_the_link_comes_first_and_a_browser_gets_one_that_works_once(cluster, tmp_path):
    opened, browser = tmp_path / "opened", tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {opened}\n')
    browser.chmod(0o755)
    command = [BIN / "jobyard", "ui", "--port", "0"]
    env = cluster.env(BROWSER=browser)
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            printed = server.stdout.readline().strip()
            link = until(lambda: opened.exists() and opened.read_text().strip())
            links = (link, link, printed, printed)
            statuses = [httpx.get(url, trust_env=False, timeout=60).status_code for url in links]
        finally:
            server.terminate()
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=\w{48}", printed)
    assert statuses == [303, 401, 303, 303]
