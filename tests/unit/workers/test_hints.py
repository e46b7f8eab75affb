import socket

import pytest

from tasks_pkg.model.spec import Origin
from workers.attempt.failure.hints import Advisor

IGNORED = "is in .gitignore"
COMPILED = "src/fast.cpython-311-x86_64-linux-gnu.so"
ORIGIN = Origin("/live", "python", paths=(".",), snapshot="digest", modules={"mapped": "src"})
LEFT_OUT = dict.fromkeys(["data/", "private/", "lab/fast.so", COMPILED], IGNORED)
ADVISOR = Advisor(
    ORIGIN, "/env/python", "/copy/live", LEFT_OUT | {"far": "stays a link to /no-such-mount/far"}
)


@pytest.mark.parametrize(
    ("output", "path"),
    [
        ("No such file or directory: 'data/train.csv'", "data/"),
        ("No such file or directory: '/copy/live/data/train.csv'", "data/"),
        ("cat: /live/data/train.csv: No such file or directory", "data/"),
        ("No module named 'lab.fast'", "lab/fast.so"),
        ("ImportError: cannot import name 'fast' from 'lab' (/copy/live/lab)", "lab/fast.so"),
        ("cannot import name 'fast' from partially initialized module 'lab'", "lab/fast.so"),
        ("OSError: ./lab/fast.so: cannot open shared object file: No such file", "lab/fast.so"),
        ("No module named 'mapped.fast'", COMPILED),
        ("No module named 'private.keys'", "private/"),
    ],
)
def test_what_was_left_out_is_named_with_the_fix(output, path):
    (hint,) = ADVISOR.hints(output)
    assert hint.startswith(f"{path} was not shipped, because it {IGNORED}. Add it with inputs=")
    assert ADVISOR.blames_snapshot(output) == path.endswith(".so")


@pytest.mark.parametrize(
    ("output", "said"),
    [
        ("No module named 'torch'", "Install 'torch' for /env/python"),
        ("fatal: not a git repository (or any of the parent directories)", "$JOBYARD_COMMIT"),
        ("git.exc.InvalidGitRepositoryError: /copy/live", "$JOBYARD_COMMIT"),
        ("Command '['git', 'describe']' returned non-zero exit status 128.", "$JOBYARD_COMMIT"),
        (
            "No such file or directory: '/no-such-mount/data/train.csv'",
            f"{socket.gethostname()} has no /no-such-mount,",
        ),
        ("No such file or directory: 'far/a.csv'", "far is a link to /no-such-mount/far, which"),
        ("No such file or directory: '../corpus/a.csv'", "/corpus/a.csv is outside the project"),
        ("No such file or directory: '/copy/corpus'", "/corpus is outside the project"),
        ("cat: /live/train.csv: No such file or directory", "has no /live. Use a path relative"),
    ],
)
def test_what_the_node_or_the_copy_lacks_is_named(output, said):
    (hint,) = ADVISOR.hints(output)
    assert said in hint


@pytest.mark.parametrize(
    "output",
    [
        "ValueError: bad value in data/train.csv",
        "No such file or directory: 'results/data/a.csv'",
        "HTTPError: 404 Not Found for /api/data/items",
    ],
)
def test_any_other_error_gets_no_hint(output):
    assert ADVISOR.hints(output) == []


def test_a_path_that_the_original_project_lacks_too_gets_no_hint(tmp_path):
    origin = Origin(str(tmp_path), "python", snapshot="digest")
    advisor = Advisor(origin, "python", f"/copy{tmp_path}", LEFT_OUT)
    assert advisor.hints(f"No such file or directory: '{tmp_path}/data/typo.csv'") == []
