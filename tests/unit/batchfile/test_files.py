from pathlib import Path

import pytest

from tasks_pkg import InvalidInput
from tasks_pkg.batchfile import read_batch_file
from tasks_pkg.model.sweeps.axis_text import parse_axis

POINTS = [{"lr": 0.001, "mode": "no", "n": 3}, {"lr": 0.5, "mode": "fast", "n": 4}]


def read(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return read_batch_file(Path(name))


def params(*args):
    return repr([point.params for point in read(*args).points])


DOCUMENTS = {
    "a.yaml": """
Command: python t.py
Options:
  Max-Parallel: 2
POINTS:
- &a {lr: 1e-3, mode: no, n: 3}
- {<<: *a, lr: .5, mode: fast, n: 4}
""",
    "a.JSON": """
{"command": "python t.py", "max_parallel": 2,
\t"points": [{"lr": 1e-3, "mode": "no", "n": 3}, {"params": {"lr": 0.5, "mode": "fast", "n": 4}}]}
""",
    "a.toml": """
command = "python t.py"
points = [{lr = 1e-3, mode = "no", n = 3}, {lr = 0.5, mode = "fast", n = 4}]
[options]
max_parallel = 2
""",
}


@pytest.mark.parametrize("name", DOCUMENTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_format_gives_the_same_batch(name, encoding):
    plan = read(name, DOCUMENTS[name].replace("\n", "\r\n"), encoding)
    assert (plan.command, plan.options) == ("python t.py", {"max_parallel": 2})
    assert repr([point.params for point in plan.points]) == repr(POINTS)


@pytest.mark.parametrize(
    "text",
    [
        "lr,mode,n\n1e-3,no,3\n.5,fast,\uff14",
        '\ufefflr, mode ,n\r\n\r\n0.001 ,no, 3\r\n,,\r\n0.5,"fast",4\r\n',
        "lr;mode;n\n0,001;no;3\n0,5;fast;4\n",
        "lr\tmode\tn\n1,00E-03\tno\t3\n0,5\tfast\t4\n",
        "sep=;\nlr;mode;n;\n0.001;no;3;\n0.5;fast;4;\n",
        "Sweep,,\nExported on Monday, by hand\n,,\nlr,mode,n\n0.001,no,3\n# a remark\n0.5,fast,4\n",
        "My sweep\n;lr;mode;n\n;0,001;no;3\n;lr;mode;n\n;0,5;fast;4\n",
    ],
)
def test_a_sheet_is_read_as_people_save_it(text):
    assert params("a.csv", text) == repr(POINTS)


def test_a_sheet_has_names_options_and_empty_cells():
    text = "Name,lr,Options.Queue,options.retries,params.name\n01,-1,gpu,2,é\nb,,,,\n"
    first, second = read("a.csv", text, "cp1252").points
    assert (first.params, first.options) == (
        {"lr": -1, "name": "é"},
        {"name": "01", "queue": "gpu", "retries": 2},
    )
    assert (second.params, second.options) == ({}, {"name": "b"})
    assert params("a.csv", "A title\nlr\n0.1\n0.2\n") == "[{'lr': 0.1}, {'lr': 0.2}]"


def test_a_text_option_in_a_sheet_stays_text_and_loses_its_single_quotes():
    points = read("a.csv", "name,options.project\n'total',1.10\n1e3,'2024'\n").points
    assert [point.options for point in points] == [
        {"name": "total", "project": "1.10"},
        {"name": "1e3", "project": "2024"},
    ]


def test_values_have_the_same_types_in_a_file_and_on_the_command_line():
    typed = """1e-3,"1e-3",no,on,null,[1, 2],it's,"a,b\""""
    expected = [0.001, "1e-3", "no", "on", None, [1, 2], "it's", "a,b"]
    assert repr(list(parse_axis(typed))) == repr(expected)
    assert params("a.yml", f"grid:\n  x: [{typed}]") == repr([{"x": value} for value in expected])
    cells = 'x,y\n1e-3,1\n\'1e-3\',1\nno,1\non,1\nnull,1\n"[1, 2]",1\nit\'s,1\n"a,b",1'
    assert params("a.csv", cells) == repr([{"x": value, "y": 1} for value in expected])


BOMB = "grid:\n  a0: &a0 [1, 1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
    f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("a.yaml", "command: x\ngrd: {}", "line 2: there is no key 'grd'. Did you mean 'grid'"),
        ("a.yaml", "grid:\n  lr: [1]\n  lr: [2]", "line 3: the key 'lr' is given twice"),
        ("a.yaml", "points:\n  - {lr:0.1}", "line 2: 'lr:0.1' has no value. Put a space"),
        ("a.yaml", "points:\n  - {n: 1, lr:0.1, m: 2}", "line 2: 'lr:0.1' has no value"),
        ("a.yaml", "grid:\n  n: [1]\n  lr: 0.1, 0.2", "line 3: lr is not a list"),
        ("a.yaml", "grid: {x: [1]}\noptions:\n  timeout: soon", "line 3: timeout='soon'"),
        ("a.yaml", "grid:\n\tx: [1]", "line 2: a tab"),
        ("a.yaml", "grid: {x: [1]}\npoints: []", "line 2: give either"),
        ("a.yaml", "points:\n- {name: a}\n- {Name: a}", "line 3: another point is named 'a'"),
        ("a.yaml", "grid: !!python/object:os.system {}", "line 1: the tag"),
        ("a.yaml", "grid: " + "[" * 5000, "nested more than 20"),
        ("a.yaml", "grid: &a {x: [*a]}", "line 1: values are nested more than 20"),
        ("a.yaml", "grid: {x: [*a]}", "line 1: found undefined alias"),
        ("a.yaml", "grid: {x: [1]}\n---\ngrid: {x: [2]}", "line 3: a second document"),
        ("a.toml", "x" + ".x" * 100_000 + " = 1", "line 1: values are nested more than 20"),
        ("a.yaml", "command: ! test -f done", "line 1: the tag '!'"),
        ("a.yaml", BOMB, "its aliases make over"),
        ("a.yaml", "#" * 1_000_001, "over 1 MB"),
        ("a.yaml", "", "no batch in it"),
        ("a.json", '{"grid": {\n"x": [1],\n}}', "line [23]: "),
        (
            "a.json",
            '{"grid": {"x": [1],\n"x": [2]}}',
            'the key "x" is given twice, as .1. and as .2.',
        ),
        ("a.json", '{"points": [{},\n{},\n5]}', r"at points\[2\]: A point is a int"),
        ("a.json", "[" * 100_000, "nested more than 20"),
        (
            "a.json",
            '{"grid": {"a": X, "b": X, "c": X}}'.replace("X", str([*range(101)])),
            "1,030,301",
        ),
        (
            "a.toml",
            "[[points]]\nx = 1\n[[points]]\n[points.options]\nqueu = 1",
            r"at points\[1\].options.queu: there is no key",
        ),
        ("a.toml", "[grid]\nx = [1\ny = 2", "line 3: "),
        ("a.toml", "x = " + "[" * 5000, "nested more than 20"),
        ("a.csv", "lr,n\n0,1,3", "line 2: '3' is in a column with no name"),
        ("a.csv", 'lr,n\n1,2\n"0,1",3', "line 3: lr is 0,1, which could be read in more"),
        ("a.csv", "lr;n\n0,1;1.000", "line 2: n is 1.000"),
        ("a.csv", "lr;n\n1;1,000", "line 2: n is 1,000"),
        ("a.csv", "lr,n\n1,2\n(0.5),3", "line 3: lr is .0.5.. Put a minus first"),
        ("a.csv", "lr,n\n-,steps\n0.5,3", "line 2: this looks like a row of units"),
        ("a.csv", "lr,n\n1", "line 2: the row has 1 of 2 cells"),
        ("a.csv", "lr,LR\n1,2", "line 1: the column 'lr' is there twice"),
        ("a.csv", "0.1,3\n0.2,4", "no row of column names"),
        ("a.csv", "1,3\na,b\n0.2,4", "no row of column names"),
        ("a.csv", "lr,n\n#DIV/0!,1", "line 2: lr holds the spreadsheet's error"),
        ("a.csv", 'lr,n\n1,"a\n2,b\n', "line 2: a quote is opened"),
        ("a.csv", "Sweep\nlr\n0.1", "either 'Sweep' or 'lr'"),
        ("a.csv", "lr,n\n", "no points"),
        ("a.xlsx", "", "unknown extension"),
    ],
    ids=lambda value: value[:25],
)
def test_what_is_wrong_or_ambiguous_gets_the_file_the_place_and_the_cause(name, text, said):
    with pytest.raises(InvalidInput, match=f"^{name}.*{said}"):
        read(name, text)
