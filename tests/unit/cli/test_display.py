"""Tables keep users' text as it is, and adapt only to a terminal."""

import json
import math
import sys

import pytest
from rich.cells import cell_len

from tasks_pkg.cli.display import print_json, print_table
from tasks_pkg.cli.render.jobs import print_jobs
from tasks_pkg.service.views.jobs import JobView, MetricView

ID = "0123456789ab"


@pytest.fixture
def table(capsys, monkeypatch):
    """Return a function that gives a table's lines in a pipe, or in a terminal of some width."""
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")

    def lines_of(header, rows, terminal_width=None):
        monkeypatch.setenv("COLUMNS", str(terminal_width or 20))
        monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal_width is not None)
        print_table(header, rows)
        return capsys.readouterr().out.splitlines()

    return lines_of


def test_columns_are_aligned_with_no_trailing_spaces(table):
    assert table(["A", "B"], [["one", "1"], ["日本", "222"]]) == ["A     B", "one   1", "日本  222"]


def test_an_empty_column_is_left_out(table):
    assert table(["A", "B", "C"], [["1", "", "3"]]) == ["A  C", "1  3"]


def test_a_table_without_rows_prints_nothing(table):
    assert table(["A"], []) == []


def test_a_pipe_gets_each_row_whole_on_one_line(table):
    long = " ".join(["word"] * 50)
    assert table(["A", "B"], [[long, "x\ny"]])[1:] == [f"{long}  x y"]


def test_a_pipe_gets_no_colour_even_if_the_environment_forces_it(table, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert table(["STATUS"], [["failed"]]) == ["STATUS", "failed"]


@pytest.mark.parametrize("terminal_width", [None, 80])
def test_markup_emoji_codes_and_escapes_are_not_interpreted(table, terminal_width):
    lines = table(["A"], [["[bold]x[/] :smile: \x1b[2J\x07"]], terminal_width)
    assert lines[1] == r"[bold]x[/] :smile: \x07"


def test_a_terminal_cuts_the_widest_column_to_fit(table):
    _, row = table(["ID", "NAME", "WHY"], [[ID, "a name of 19 letters", "語" * 100]], 60)
    assert row.startswith(f"{ID}  a name of 19 letters  語")
    assert row.endswith("…")
    assert cell_len(row) <= 60


@pytest.mark.parametrize("terminal_width", [10, 41, 42, 43, 44])
def test_a_narrow_terminal_never_cuts_an_id(table, terminal_width):
    _, row = table(["ID", "WHY", "BATCH"], [[ID, "x" * 99, ID]], terminal_width)
    assert row.split()[::2] == [ID, ID]


def test_a_terminal_colours_only_the_status(table):
    lines = table(["NAME", "STATUS"], [["failed", "failed"]], 80)
    assert lines[1] == "failed  \x1b[31mfailed\x1b[0m"


def test_no_color_turns_colours_off(table, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    assert table(["STATUS"], [["failed"]], 80) == ["STATUS", "failed"]


def test_json_has_null_for_numbers_that_it_cannot_hold(capsys):
    print_json(MetricView(1.5, math.inf, math.nan))
    assert json.loads(capsys.readouterr().out) == {"min": 1.5, "max": None, "last": None}


@pytest.mark.parametrize("width", [30, 50, 80, 120])
def test_a_list_of_jobs_fits_the_terminal_whatever_their_parameters(capsys, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    constant = {f"option{number}": "語\n" * 500 for number in range(50)}
    common = dict.fromkeys(JobView.__struct_fields__, "x" * 200) | {"id": ID, "elapsed": 1e6}
    common |= {"status": "failed", "tags": ["t" * 99], "metrics": {"m" * 99: MetricView(1, 1, 1)}}
    print_jobs([JobView(**common | {"params": constant | {"lr": lr}}) for lr in (1, 2)])
    lines = capsys.readouterr().out.splitlines()
    assert max(map(cell_len, lines)) <= width
    assert [line.split()[0] for line in lines[1:]] == [ID, ID]
    assert width < 80 or "lr=2" in lines[2]
