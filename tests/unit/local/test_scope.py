import os

import pytest

from tasks_pkg.local.control.scope import own_scope_prefix
from tests.support.fakes.systemd import TMUX_PANE, USER, pretend_systemd


def prefix():
    with open(os.devnull) as file:
        return own_scope_prefix(file.fileno())


@pytest.mark.parametrize(
    "cgroup",
    [
        f"{USER}/session-3.scope",
        f"{USER}/user@1000.service/app.slice/jupyter.service",
        "system.slice/slurmstepd.scope/job_7",
        "system.slice/docker-1.scope",
    ],
)
def test_the_pool_stays_in_a_cgroup_that_is_no_terminals(tmp_path, monkeypatch, cgroup):
    pretend_systemd(tmp_path, monkeypatch, cgroup)
    assert prefix() == []


def test_the_pool_stays_in_a_scope_that_has_a_limit(tmp_path, monkeypatch):
    (pretend_systemd(tmp_path, monkeypatch, TMUX_PANE) / "memory.max").write_text("8000000000\n")
    assert prefix() == []


def test_the_pool_stays_if_systemd_gives_it_no_scope(tmp_path, monkeypatch):
    pretend_systemd(tmp_path, monkeypatch, TMUX_PANE, refused="--scope")
    assert prefix() == []


def test_an_older_systemd_is_not_given_the_policy_that_it_refuses(tmp_path, monkeypatch):
    pretend_systemd(tmp_path, monkeypatch, TMUX_PANE, refused="OOMPolicy")
    assert prefix()[-2:] == ["--slice=app.slice", "--"]
