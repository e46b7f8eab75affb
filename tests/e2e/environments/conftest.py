import contextlib
import os

import pytest

from tests.support.environments.index import Index
from tests.support.environments.lab import Lab

REPORT = "import alpha, json\nprint(json.dumps({'alpha': alpha.VERSION}))\n"


@pytest.fixture
def index(tmp_path, monkeypatch):
    """The only index that anything in the test uses. It has alpha 1.0 and 2.0, and a linter."""
    with contextlib.closing(Index(tmp_path / "index")) as made:
        for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("UV_DEFAULT_INDEX", made.url)
        monkeypatch.setenv("PIP_FIND_LINKS", "")
        monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
        for name, version in [("alpha", "1.0"), ("alpha", "2.0"), ("linter", "1.0")]:
            made.publish(name, version)
        yield made


@pytest.fixture
def lab(index, cluster, project, tmp_path):
    """Its submitter has alpha 1.0, and a project whose report.py gives the version of that."""
    project.write({"report.py": REPORT})
    made = Lab(cluster, index, tmp_path, project)
    made.submitter.install("alpha==1.0")
    return made
