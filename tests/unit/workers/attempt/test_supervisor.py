"""The supervisor's order of phases, with stand-ins for the phases themselves."""

from unittest.mock import MagicMock

import pytest

from tasks_pkg.model.errors import JobyardError, PoolUnreachable
from tasks_pkg.model.states import Cause
from tasks_pkg.store.attempts.writer import Superseded
from workers.attempt import supervisor
from workers.attempt.phases.collect import Collected, collect


@pytest.fixture
def phases(monkeypatch):
    made = MagicMock()
    for name in ("prepare", "run", "collect"):
        monkeypatch.setattr(supervisor, name, getattr(made, name))
    monkeypatch.setattr(supervisor.record, "Recorder", lambda *_: made)
    monkeypatch.setattr(supervisor, "OutputBuffer", MagicMock())
    made.hand_back_if_node_is_at_fault = lambda _: None
    return made


def supervise(attempt=None, workdirs=None):
    attempt = attempt or MagicMock()
    attempt.clock.is_overdue.return_value = False
    return supervisor.Supervisor(attempt, workdirs or MagicMock()).supervise()


def called(phases):
    return [name for name, _, _ in phases.mock_calls]


def test_the_phases_come_in_order(phases):
    supervise()
    assert called(phases) == ["prepare", "run", "collect", "record"]


@pytest.mark.parametrize("error", [JobyardError("no snapshot"), OSError("no space")])
def test_an_error_in_a_phase_skips_the_rest_and_is_recorded(phases, error):
    phases.prepare.side_effect = error
    supervise()
    assert called(phases) == ["prepare", "record_error"]


def test_an_outage_is_not_recorded_as_the_jobs_failure(phases):
    phases.collect.side_effect = PoolUnreachable()
    with pytest.raises(PoolUnreachable):
        supervise()
    assert called(phases) == ["prepare", "run", "collect"]


def test_a_superseded_attempt_records_nothing(phases):
    phases.run.side_effect = Superseded()
    assert supervise() is None
    assert called(phases) == ["prepare", "run"]


def test_an_attempt_that_gets_no_folder_is_recorded_as_not_started(phases):
    attempt, workdirs = MagicMock(), MagicMock()
    workdirs.borrow.side_effect = OSError("no space")
    supervise(attempt, workdirs)
    [outcome] = attempt.writer.finish.call_args.args
    assert (outcome.cause, called(phases)) == (Cause.NOT_STARTED, [])


def test_a_job_that_ran_is_not_said_to_have_failed_to_start(phases, monkeypatch):
    monkeypatch.setattr(supervisor, "collect", collect)
    phases.prepare.return_value.workspace.copy.diff.side_effect = OSError("I/O error")
    supervise()
    phases.record_error.assert_not_called()
    assert phases.record.call_args.args[-1] == Collected(problem="I/O error")


def test_a_bug_in_any_phase_ends_the_attempt_with_its_traceback(phases):
    attempt = MagicMock()
    phases.collect.side_effect = KeyError("our own mistake")
    supervise(attempt)
    [outcome] = attempt.writer.finish.call_args.args
    assert "Jobyard itself failed" in outcome.detail
    assert "in _run_phases" in outcome.traceback
    assert "KeyError: 'our own mistake'" in outcome.traceback
