import os
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from tasks_pkg import Pool, PoolUnreachable, current_job
from tests.support.cluster import BIN, jobyard, marked_processes
from tests.support.inside import until
from tests.support.programs import accepts, free_port


def test_a_node_joins_an_opened_pool_with_its_address_alone(embedded, tmp_path):
    def write():
        Path("model").write_text(str(Pool().get_job(current_job().id).status))

    port = free_port()
    opened = jobyard("up", "--listen", f"127.0.0.1:{port}", "-c", 1)
    password = (embedded / "pool/password").read_text()
    url = f"redis://:{password}@127.0.0.1:{port}"
    assert f"{embedded}/pool/password')@127.0.0.1:{port}\"" in opened.stderr
    with pytest.raises(PoolUnreachable, match="did not let us in"):
        Pool(f"redis://127.0.0.1:{port}")

    with open(tmp_path / "node.log", "w") as log:
        env = os.environ | {"JOBYARD_HOME": str(tmp_path / "node")}
        node = subprocess.Popen(
            [BIN / "jobyard", "worker", url, "-Q", "far"], env=env, stdout=log, stderr=log
        )
    try:
        pool = Pool()
        near = pool.submit(write)
        far = pool.options(queue="far", after=near).submit(
            lambda: current_job().dependencies[0].download("model").read_text()
        )
        assert far.result() == "running"
        assert near._files()["model"].content.url.startswith(f"{embedded}/files/")

        jobyard("down")
        assert "open to other machines" in jobyard("ls").stderr
        assert Pool(url).options(queue="far").submit(abs, -1).result() == 1
        shown = [
            opened.stdout,
            opened.stderr,
            jobyard("doctor").stdout,
            (tmp_path / "node.log").read_text(),
        ]
        shown += [" ".join(process.cmdline()) for process in marked_processes(str(tmp_path))]
        for question in ("stats", "conf", "report"):
            ask = [BIN / "celery", "-A", "workers", "inspect", "-t", "30", question, "-d"]
            shown.append(subprocess.check_output([*ask, near.worker], text=True))
        shown += [jobyard(*words, url, code=2).stderr for words in (["ls"], ["up", "--listen"])]
        assert not [text for text in shown if password in text]
        for path in embedded.rglob("*"):
            if path.is_file() and password.encode() in path.read_bytes():
                assert stat.S_IMODE(path.stat().st_mode) == 0o600, path
    finally:
        node.terminate()
        node.wait()

    assert "down` first" in jobyard("up", "--listen", "none", code=2).stderr
    jobyard("down")
    jobyard("up", "--listen", "none")
    until(lambda: not accepts(port))
    assert Pool().get_job(far.id).result() == "running"


def test_an_address_that_cannot_be_listened_on_opens_nothing(embedded):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "in use" in jobyard("up", "--listen", f"127.0.0.1:{port}", code=2).stderr
    for wrong in ("6379", "host", "host:0"):
        assert "is invalid" in jobyard("up", "--listen", wrong, code=2).stderr
    assert not (embedded / "pool/password").exists()


@pytest.mark.parametrize("scheme", ["redis", "rediss", "redis+socket", "unix", "sentinel"])
def test_an_address_in_the_wrong_place_is_refused_without_its_password(scheme):
    for words in (["ls", "{}"], ["up", "--listen={}"]):
        said = jobyard(*(word.format(f"{scheme}://:s3cret@/x") for word in words), code=2).stderr
        assert "Set JOBYARD_URL" in said
        assert "s3cret" not in said
