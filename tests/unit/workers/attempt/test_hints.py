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
    cause, fix, *_ = ADVISOR.hints(output)
    assert cause == f"{path} was not shipped, because it {IGNORED}."
    assert fix.startswith(f"Add it with inputs=[{path.rstrip('/')!r}]")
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
        "git.exc.InvalidGitRepositoryError: /other",
        "Command '['git', '-C', '/other', 'describe']' returned non-zero exit status 128.",
    ],
)
def test_any_other_error_gets_no_hint(output):
    assert ADVISOR.hints(output) == []


def test_a_path_that_the_original_project_lacks_too_gets_no_hint(tmp_path):
    origin = Origin(str(tmp_path), "python", snapshot="digest")
    advisor = Advisor(origin, "python", f"/copy{tmp_path}", LEFT_OUT)
    assert advisor.hints(f"No such file or directory: '{tmp_path}/data/typo.csv'") == []


@pytest.fixture
def beside_original(project, tmp_path):
    """Return the advisor of a node that has the original project."""
    project.write(dict.fromkeys(["wandb/x", "notes/torch.py", "own/keys.py", "out/old/a"], ""))
    for folder in ("wandb", "own", "out"):
        (tmp_path / "copy" / folder).mkdir(parents=True)
    left_out = dict.fromkeys(["wandb/", "notes/torch.py", "own/", "out/"], IGNORED)
    origin = Origin(str(project.root), "python", snapshot="digest")
    return Advisor(origin, "python", str(tmp_path / "copy"), left_out)


@pytest.mark.parametrize(
    ("output", "said"),
    [
        ("No module named 'wandb.sdk'", "Install 'wandb.sdk'"),
        ("cannot import name 'init' from 'wandb' (unknown location)", "Install 'wandb'"),
        ("No module named 'torch'", "Install 'torch'"),
        ("No module named 'own.keys'", "own/ was not shipped"),
        ("No such file or directory: 'out/old/new.txt'", "out/ was not shipped"),
        ("No such file or directory: 'out/run1/new.txt'", None),
        ("No such file or directory: 'out/typo.txt'", None),
    ],
)
def test_what_was_left_out_is_blamed_only_if_it_would_have_helped(beside_original, output, said):
    hints = beside_original.hints(output)
    assert hints[0].startswith(said) if said else hints == []
    assert not beside_original.blames_snapshot(output)


def test_a_module_beside_the_running_script_is_blamed(beside_original):
    output = "File \"notes/plot.py\", line 1, in <module>\nNo module named 'torch'"
    assert beside_original.blames_snapshot(output)


def test_a_node_without_the_original_names_both_causes_of_an_empty_package():
    assert "install 'data.loaders'" in ADVISOR.hints("No module named 'data.loaders'")[-1]
