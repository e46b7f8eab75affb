"""The unit tier starts no server, so that `make quick` stays quick."""

import pytest

_SERVER_FIXTURES = {"cluster", "_shared_cluster", "embedded"}


@pytest.fixture(autouse=True)
def _no_server(request):
    assert not _SERVER_FIXTURES & set(request.fixturenames), "Move this test to tests/e2e."
