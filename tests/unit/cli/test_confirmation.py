"""A confirmation goes ahead only on a yes."""

import io
import sys

import pytest
import typer

from tasks_pkg import InvalidInput
from tasks_pkg.cli.confirmation import confirm


def answer(monkeypatch, text):
    monkeypatch.setattr(sys, "stdin", io.StringIO(text))
    confirm("Delete?")


def test_the_question_goes_only_to_stderr(monkeypatch, capsys):
    answer(monkeypatch, "Yes\n")
    assert capsys.readouterr() == ("", "Delete? [y/N] ")


@pytest.mark.parametrize("text", ["n\n", "\n", "maybe\nno\n"])
def test_a_no_exits_with_1(monkeypatch, text):
    with pytest.raises(typer.Exit) as raised:
        answer(monkeypatch, text)
    assert raised.value.exit_code == 1


def test_the_end_of_input_is_refused_with_the_flag_to_use(monkeypatch):
    with pytest.raises(InvalidInput, match="--yes"):
        answer(monkeypatch, "")


def test_ctrl_c_exits_with_130(monkeypatch):
    class Interrupted(io.StringIO):
        def readline(self):
            raise KeyboardInterrupt

    monkeypatch.setattr(sys, "stdin", Interrupted())
    with pytest.raises(typer.Exit) as raised:
        confirm("Delete?")
    assert raised.value.exit_code == 130
