import contextlib
import itertools
import os
import signal

import hypothesis
import pytest

pytest.register_assert_rewrite("tests.support")

# ruff: noqa: E402
from tests.support.cluster import (
    MARKER,
    Cluster,
    clean_env,
    jobyard,
    marked_processes,
    server_program,
)
from tests.support.embedded import server_client
from tests.support.inside import Gate, until
from tests.support.nodes.proxy import Proxy
from tests.support.store.invariants import check_store

# A killed server still loses nothing, and none stalls while another test floods the disk.
FSYNC = "no"

# By default Hypothesis fails a test whose examples are slow, as any may be on a busy machine.
hypothesis.settings.register_profile(
    "untimed", deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("untimed")


@pytest.fixture(scope="session", autouse=True)
def _own_home(tmp_path_factory):
    """No test sees the user's pool, config file or git settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in set(os.environ) - set(clean_env()):
            if not name.startswith("PYTEST_"):
                patch.delenv(name)
        patch.setenv("JOBYARD_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        # Idle threads of numerical libraries would spin, on cores that other tests are using.
        patch.setenv("OPENBLAS_THREAD_TIMEOUT", "4")
        patch.setenv("OMP_WAIT_POLICY", "passive")
        yield


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_works():
    """A shell starts a background run with SIGINT ignored, which our children would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


class Project:
    def __init__(self, root):
        self.root = root

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def sparse(self, name, size):
        self.write({name: ""})
        os.truncate(self.root / name, size)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty project, which is the working folder."""
    root = tmp_path / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    return Project(root)


@pytest.fixture
def new_gate(tmp_path):
    numbers = itertools.count()
    return lambda: Gate(tmp_path / f"gate{next(numbers)}")


@pytest.fixture
def gate(new_gate):
    return new_gate()


@contextlib.contextmanager
def _checked(cluster, monkeypatch):
    monkeypatch.setenv("JOBYARD_URL", cluster.url)
    yield cluster
    print(cluster.logs())
    cluster.check()


@pytest.fixture
def cluster(monkeypatch):
    """A server of the test's own, with no worker and no monitor yet."""
    with contextlib.closing(Cluster(fsync=FSYNC)) as made, _checked(made, monkeypatch):
        yield made


@pytest.fixture(scope="session")
def _shared_cluster(_own_home):
    with contextlib.closing(Cluster(lease=60, fsync=FSYNC)) as made:
        made.shared_monitor = made.monitor(wait=False)
        made.first_worker = made.worker(slots=2)
        made.await_rounds(1)
        yield made


@pytest.fixture
def shared(_shared_cluster, monkeypatch):
    """A running pool with two slots and no jobs, for tests that harm none of its processes.

    Between such tests its monitor is frozen, since its quick rounds take much of a core.
    """
    _shared_cluster.shared_monitor.send_signal(signal.SIGCONT)
    until(lambda: _shared_cluster.store.workers.read().monitored)
    try:
        with _checked(_shared_cluster, monkeypatch):
            yield _shared_cluster
    finally:
        for job in _shared_cluster.pool.list_jobs():
            job.delete(force=True)
        for shards in _shared_cluster.pool.list_shards():
            shards.delete()
        _shared_cluster.shared_monitor.send_signal(signal.SIGSTOP)
    _shared_cluster.check()


@pytest.fixture
def pool(shared):
    return type(shared.pool)(shared.url)


@pytest.fixture
def proxy(cluster):
    with contextlib.closing(Proxy(cluster.folder / "proxy.sock", cluster.socket)) as made:
        yield made


@pytest.fixture
def embedded(tmp_path, monkeypatch):
    """A home for an embedded pool, of which no process may be left after `jobyard down`."""
    monkeypatch.setenv("JOBYARD_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", f"{server_program().parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv(MARKER, str(tmp_path))
    yield tmp_path / "home"
    try:
        if marked_processes(str(tmp_path)):
            with server_client() as client:
                check_store(client)
    finally:
        jobyard("down", "--now")
    until(lambda: not marked_processes(str(tmp_path)))
