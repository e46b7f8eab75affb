"""The manual's `python` and `sh` examples run, and its links lead somewhere."""

import os
import re
import subprocess

import pytest
import typer

import tasks_pkg
from tasks_pkg.cli import app
from tasks_pkg.client.comparison import Tabulated
from tasks_pkg.model.options import Options
from tasks_pkg.settings import Settings
from tests.support.cluster import BIN, REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]
TUTORIAL = REPOSITORY / "docs/tutorial.md"
RUNNABLE_BLOCK = re.compile(r"(?ms)^```(python|sh)\n(.*?)^```")
EXAMPLES = [
    pytest.param(*match.groups(), id=f"{page.stem}-{number}")
    for page in PAGES
    if page != TUTORIAL
    for number, match in enumerate(RUNNABLE_BLOCK.finditer(page.read_text()))
]


def run_blocks(project, blocks):
    """Run blocks in order, in one shell and beside the digits script, and return their stderr."""
    project.write({"train.py": (REPOSITORY / "examples/digits/train.py").read_text()})
    lines = [
        text if language == "sh" else f"cat > example.py <<'END'\n{text}END\npython example.py\n"
        for language, text in blocks
    ]
    env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-ec", "".join(lines)], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize(("language", "text"), EXAMPLES)
def test_an_example_runs(shared, project, language, text):
    before = shared.redis.get("jobyard:sequence")
    run_blocks(project, [(language, text)])
    assert shared.redis.get("jobyard:sequence") != before, "It submitted nothing."


def test_the_tutorial_runs_from_top_to_bottom(shared, project):
    text = TUTORIAL.read_text()
    messages = run_blocks(project, RUNNABLE_BLOCK.findall(text))
    [tally] = re.findall(r"It reports `(.*?)`", text)
    assert tally in messages
    assert {job.status for job in shared.pool.list_jobs()} == {"completed"}
    assert (project.root / "best.joblib").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_pages_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_reference_has_every_public_name_option_command_and_setting():
    classes = [tasks_pkg.Pool, tasks_pkg.Job, tasks_pkg.Batch, tasks_pkg.Shards, tasks_pkg.Shard]
    classes.append(Tabulated)
    names = [name for cls in (*classes, type(tasks_pkg.current_job())) for name in vars(cls)]
    commands = typer.main.get_command(app).commands.items()
    names += [*tasks_pkg.__all__, *Options.__struct_fields__]
    names += [name for name, command in commands if not command.hidden]
    names += [f"JOBYARD_{name.upper()}" for name in Settings.__dataclass_fields__]
    text = (REPOSITORY / "docs/reference/api.md").read_text()
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]*)`", text))))
    words |= set(re.findall(r"`([\w-]+)`", text))
    assert {name for name in names if not name.startswith("_")} - words == set()
