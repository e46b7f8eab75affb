import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tasks_pkg import InvalidInput
from tasks_pkg.model.targets.commands import build_argv, default_name, without_placeholders


def shell(line, **params):
    return subprocess.check_output(build_argv(line, params, flags=True)).decode()


@settings(max_examples=40, derandomize=True)
@given(st.text("ab '\"\\$`(){};*\n#é", max_size=12))
@example("$(echo x); `echo y` '")
@example("{v}")
def test_a_value_is_one_literal_word_however_its_placeholder_is_quoted(value):
    line = """# it's a comment
    printf '[%s]' {v} "<{v}>" '<{v}>' "it's {v}" \\"{v} "$(printf '%s.' {v})" "#{v}" """
    words = [
        value,
        f"<{value}>",
        f"<{value}>",
        f"it's {value}",
        f'"{value}',
        f"{value}.",
        f"#{value}",
    ]
    assert shell(line, v=value) == "".join(f"[{word}]" for word in words)


def test_other_braces_are_left_alone():
    line = """v=shell; echo ${v} {w} '{"a": {v}}' | awk '{print $0}'"""
    assert shell(line, v=1) == 'shell {w} {"a": 1}\n'


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("{v} {e} end", "[1][end]"),
        ("""--flag={e} "{e}" '{e}' {e}{v}{e}""", "[--flag=][][][1]"),
        ("$d{e}_out $d{e}/in \"$d{e}x\" '$d{e}x'", "[dir_out][dir/in][dirx][$dx]"),
        ("{e}#kept {{e}v} 2{e}>&1", "[#kept][{v}][2]"),
        ("{other} ${e}", "[{other}][shell]"),
    ],
)
def test_an_empty_placeholder_gives_nothing_in_a_shell_line(words, expected):
    line = without_placeholders(f"d=dir e=shell; printf '[%s]' {words}", {"e"})
    assert shell(line, v=1) == expected


def test_an_empty_placeholder_gives_nothing_in_an_argv():
    line = ("{e}", "run", "{v}", "{e}{f}", "--flag={e}", "", "{other}")
    assert without_placeholders(line, {"e", "f"}) == ("run", "{v}", "--flag=", "", "{other}")


@pytest.mark.parametrize("line", [" {e} ", ("{e}",)])
def test_a_command_of_which_nothing_is_left_is_refused(line):
    with pytest.raises(InvalidInput, match="A point has no e"):
        without_placeholders(line, {"e"})


def test_a_placeholder_in_a_here_document_is_refused():
    assert shell("cat - /dev/{v} <<END\nhi\nEND", v="null") == "hi\n"
    with pytest.raises(InvalidInput, match="here-document"):
        shell("cat <<'END'\n{v}\nEND", v=1)


def test_a_value_that_looks_like_a_flag_stays_with_its_name():
    params = {"a": -1, "b": -1e-5, "c": "-x", "d": [1, "x"], "e": 0, "f": ""}
    assert build_argv(("run",), params, flags=True) == (
        ["run", "--a", "-1", "--b=-1e-05", "--c=-x", "--d", '[1, "x"]', "--e", "0", "--f", ""]
    )


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("python -u src/train.py", "train.py"),
        (("python", "-m", "a.b"), "a.b"),
        ("/bin/ls -l", "ls"),
    ],
)
def test_a_command_is_named_after_its_script(line, name):
    assert default_name(line) == name
