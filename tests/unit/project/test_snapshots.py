"""A client reuses its last snapshot until the project changes."""

import os
from types import SimpleNamespace

import pytest

from tasks_pkg.project import fingerprint
from tasks_pkg.project.snapshot import take_snapshot
from tests.support.inside import until


@pytest.mark.parametrize(
    "change",
    [
        "echo b > d/a",
        "touch d/new",
        "rm d/a",
        "chmod +x d/a",
        "echo a > d/.gitignore",
        "truncate -s 1 large",
        "ln -sfn large link",
        "echo 22 > ../outside",
        "touch d/pyvenv.cfg",
        "echo d >> .git/info/exclude",
    ],
)
def test_a_snapshot_is_taken_again_after_any_change_and_only_then(project, monkeypatch, change):
    project.write({"d/a": "a\n", "d/.gitignore": "", "../outside": "1"})
    project.sparse("large", 10**8)
    assert os.system("git init -q; ln -s d/a link; ln -s ../outside far") == 0
    monkeypatch.setattr(fingerprint, "SETTLED_NS", 2 * 10**7)

    def frozen():
        return take_snapshot(project.root, [], project.root / "home")

    first = until(lambda: frozen() is frozen() and frozen())
    assert os.system(change) == 0
    assert frozen().digest != first.digest


@pytest.mark.parametrize(("seconds_old", "is_trusted"), [(1, False), (60, True)])
def test_a_file_that_has_only_just_been_written_is_not_trusted(
    project, monkeypatch, seconds_old, is_trusted
):
    project.write({"a": "1"})
    now = os.stat("a").st_ctime_ns + seconds_old * 10**9
    monkeypatch.setattr(fingerprint, "time", SimpleNamespace(time_ns=lambda: now))
    first = take_snapshot(project.root, [], project.root.parent / "home")
    second = take_snapshot(project.root, [], project.root.parent / "home")
    assert (second is first) == is_trusted
