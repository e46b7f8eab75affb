import contextlib

import pytest

from tasks_pkg import Pool
from tests.compat.recordings import load_pool
from tests.compat.release import install_release, install_today
from tests.support.cluster import Cluster
from tests.support.store.invariants import allow_keys


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The release, as an `Installation`."""
    return install_release(tmp_path_factory.mktemp("installed") / "release")


@pytest.fixture(scope="session")
def today(tmp_path_factory):
    """Today's code, installed in the same way as the release."""
    return install_today(tmp_path_factory.mktemp("installed") / "today")


@pytest.fixture(scope="module")
def old_pool():
    """A `Cluster` that holds the pool which the release wrote, with no worker or monitor yet."""
    with contextlib.closing(Cluster(fsync="no")) as cluster:
        load_pool(cluster.redis)
        allow_keys(cluster.redis, "_kombu.binding*")  # The release's workers left these.
        cluster.pool = Pool(cluster.url)  # It connects to the data as a new client would.
        yield cluster
        print(cluster.logs())
        cluster.check()
