"""A node of the release, which knows no file server, in an opened pool of today's."""

import contextlib
import os
import subprocess

from tasks_pkg import Pool
from tasks_pkg.model.values.units import MB
from tests.support.cluster import jobyard
from tests.support.embedded import server_client
from tests.support.environments.lab import hiding
from tests.support.inside import ended, until
from tests.support.programs import free_port
from tests.support.store.invariants import allow_keys


@contextlib.contextmanager
def old_node(release, home, url, folder):
    command = [*hiding(home), release.python, "-P", "-m", "celery", "-A", "workers", "worker"]
    env = os.environ | {"JOBYARD_URL": url, "JOBYARD_HOME": str(folder)}
    with subprocess.Popen([*command, "-Q", "far", "-c", "1", "-n", "old@far"], env=env) as node:
        try:
            until(lambda: len(Pool().list_workers()) == 2)
            yield
        finally:
            node.terminate()


def test_it_keeps_working_and_is_never_given_code_that_it_cannot_fetch(
    release, embedded, project, tmp_path
):
    port = free_port()
    jobyard("up", "--listen", f"127.0.0.1:{port}", "-c", 1)
    url = f"redis://:{(embedded / 'pool/password').read_text()}@127.0.0.1:{port}"
    pool, far = Pool(), Pool().options(queue="far")
    project.write({"table.py": "#" * MB})
    early = far.run("true")

    with old_node(release, embedded, url, tmp_path / "node"):
        near = pool.run("echo near > model")
        job = far.options(after=near).run("wc -c < table.py > size")
        assert ended(job).download("size").read_text().strip() == str(MB)
        assert near._files()["model"].content.url.startswith("pool:")
        assert "old@far is too old" in jobyard("doctor", "files").stdout
        assert "too old" in jobyard("move-files", code=2).stderr
        assert (early.status, early.attempts) == ("queued", [])
        assert "file_server" in jobyard("why", early.id).stdout

    jobyard("move-files")
    assert near.download("model").read_text() == "near\n"
    assert ended(pool.run("test -s table.py")).status == "completed"
    with server_client() as redis:
        allow_keys(redis, "_kombu.binding*")
