import csv
import io

import pytest

from tasks_pkg.tables.export import write_csv


def written(row):
    write_csv([row], list(row), file := io.StringIO())
    return list(csv.reader(io.StringIO(file.getvalue())))


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("\x1b[31mred\x1b[0m", "red"),
        ("a\x1bb\x07\x00\x9b\r", r"a\x1bb\x07\x00\x9b\r"),
        ("\x1b[0m=1+1", "'=1+1"),
        (["\x1b", "\x9b"], r'["\u001b", "\u009b"]'),
        ("two\nlines\té", "two\nlines\té"),
        (["é"], '["é"]'),
    ],
)
def test_control_codes_in_a_value_become_text(value, cell):
    assert written({"a": value}) == [["a"], [cell]]


def test_control_codes_in_a_column_name_become_text():
    assert written({"a\x07": 1}) == [[r"a\x07"], ["1"]]
