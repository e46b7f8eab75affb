"""Jobs with an option that only some versions know. `version` plays that option."""

import pytest

from tasks_pkg import InvalidInput
from tasks_pkg.model import capabilities
from tests.support.inside import echo


@pytest.fixture
def later_client(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(capabilities, "supported", lambda: ("version",))
        yield patch


def test_the_submitter_is_warned_if_no_worker_supports_a_job(pool, later_client, capsys):
    pool.options(version="1").submit(echo, 1)
    assert "No worker of the queue 'default' supports version" in capsys.readouterr().err


def test_a_client_does_not_clone_a_job_whose_option_it_would_drop(pool, later_client):
    job = pool.options(version="1").submit(echo, 1)
    later_client.undo()
    with pytest.raises(InvalidInput, match=r"uses version, .* Upgrade Jobyard"):
        job.clone()


def test_a_client_does_not_run_such_a_draft_in_its_terminal(pool, later_client):
    draft = pool.options(version="1", draft=True).submit(echo, 1)
    later_client.undo()
    with pytest.raises(InvalidInput, match=r"uses version, .* Upgrade Jobyard"):
        draft.run_here()
