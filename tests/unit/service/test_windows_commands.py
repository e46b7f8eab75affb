import os

import pytest

from tasks_pkg.model.places import systems
from tasks_pkg.service.submit.windows_commands import line_for_linux, value_for_linux

ROOT = "/C/Project"


@pytest.fixture(autouse=True)
def _on_windows(monkeypatch):
    monkeypatch.setattr(systems, "IS_WINDOWS", True)


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        (r".\train.py", "./train.py"),
        (r"--out=..\runs\{seed}", "--out=../runs/{seed}"),
        (r"c:\project\Conf\a.yaml", "/C/Project/Conf/a.yaml"),
        (r"--root=C:\Project", "--root=/C/Project"),
        ([r".\a", 3], ["./a", 3]),
    ],
)
def test_a_path_is_rewritten(given, sent):
    assert value_for_linux(given, ROOT) == sent


@pytest.mark.parametrize("value", [r"\d+\w", r"a\b", r".\d+", r"D:\data", "/data/x", "a=", "", 0.5])
def test_any_other_value_is_kept(value):
    assert value_for_linux(value, ROOT) == value


def test_a_word_that_names_a_file_is_a_path(monkeypatch):
    monkeypatch.setattr(os.path, "exists", {r"src\train.py"}.__contains__)
    assert value_for_linux(r"src\train.py", ROOT) == "src/train.py"


@pytest.mark.parametrize("program", [r"C:\v\Scripts\python.exe", ".v/Scripts/python", "python.EXE"])
def test_a_program_of_windows_is_looked_for_on_the_node(program):
    assert line_for_linux((program, r".\x.py"), ROOT) == ("python", "./x.py")


def test_a_shell_line_is_kept():
    assert line_for_linux(r"python .\x.py", ROOT) == r"python .\x.py"
