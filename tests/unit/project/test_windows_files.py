import io
import pathlib
import pickle
import sys
import time
import types

import pytest

from tasks_pkg.model.places import systems
from tasks_pkg.project.fingerprint import is_settled
from tasks_pkg.project.snapshot import Snapshot
from tasks_pkg.runtime.pickles import loading
from tasks_pkg.runtime.pickles.rules import Rules


@pytest.fixture(autouse=True)
def _on_windows(monkeypatch):
    monkeypatch.setattr(systems, "IS_WINDOWS", True)


def test_an_old_file_that_was_just_edited_is_not_settled():
    times = {"st_ctime_ns": 0, "st_mtime_ns": time.time_ns() + 10**12}
    assert not is_settled(types.SimpleNamespace(st_dev=1, st_ino=1, st_size=1, **times))


@pytest.mark.parametrize("path", [r"C:\p\conf\a.yaml", "c:/p/conf/a.yaml", "/C/p/conf/a.yaml"])
def test_a_path_into_the_project_follows_it(path):
    snapshot = Snapshot(pathlib.PureWindowsPath(r"C:\p"), {}, {})
    assert path.startswith(snapshot.path_start)
    assert snapshot.workspace_path(path) == "conf/a.yaml"


def test_a_result_has_this_machines_kind_of_path(monkeypatch):
    data = io.BytesIO(pickle.dumps(pathlib.PosixPath("out/x.pt")))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(pathlib, "Path", pathlib.PureWindowsPath)
        [path] = loading.load(data, Rules(), count=1)
    assert str(path) == r"out\x.pt"
