import subprocess

import pytest

from tasks_pkg.model.targets.resuming import has_unclear_end, resumed_argv


@pytest.mark.parametrize(
    "argv",
    [
        ["echo", "a"],
        ["/bin/sh", "-c", "cd . && echo a;\n"],
        ["bash", "-c", "echo a"],
        ["bash", "-e", "-uc", "echo a"],
        ["/bin/sh", "-c", 'echo a "$@" | cat'],
    ],
)
def test_the_words_reach_the_program(argv):
    assert subprocess.check_output(resumed_argv(argv, ["--from", "$x;"])) == b"a --from $x;\n"


@pytest.mark.parametrize(
    ("line", "is_unclear"),
    [
        ("python prepare.py && python train.py 'a|b' > log", False),
        ("python -m train | tee train.log", True),
        ("python train.py; python test.py", True),
        ('python train.py "$@" | tee log', False),
        (("python", "train.py"), False),
        ("python train.py | tee log", True),
        ("python train.py && echo done", True),
        (("bash", "-c", "python train.py # later"), True),
    ],
)
def test_a_line_that_does_not_end_with_its_script_is_noticed(line, is_unclear):
    assert has_unclear_end(line) is is_unclear
