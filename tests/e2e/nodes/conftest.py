import contextlib

import pytest

from tests.support.cluster import jobyard
from tests.support.inside import Gate
from tests.support.nodes.machines import Network


@pytest.fixture
def network(embedded, tmp_path, monkeypatch):
    """Other machines, and a pool here whose own worker serves only the queue "here"."""
    with contextlib.closing(Network(tmp_path / "network")) as made:
        monkeypatch.setenv("JOBYARD_SSH", made.ssh)
        jobyard("up", "-Q", "here", "-c", 1)
        yield made
        print(*(log.read_text()[-3000:] for log in embedded.glob("pool/[hl]*.log")))
        print(*(log.read_text()[-3000:] for log in made.folder.glob("*/home/.jobyard/*/*/*.log")))


@pytest.fixture
def gate(network):
    """A gate that the other machines see too."""
    return Gate(network.shared / "gate")
