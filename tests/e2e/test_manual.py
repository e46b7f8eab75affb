"""The manual's `python` and `sh` examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys

import pytest
import typer

import tasks_pkg
from tasks_pkg.cli import app
from tasks_pkg.client.comparison import Tabulated
from tasks_pkg.model.options import Options
from tasks_pkg.settings import Settings
from tests.support.cluster import BIN, REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]
EXAMPLES = [
    pytest.param(*match.groups(), id=f"{page.stem}-{number}")
    for page in PAGES
    for number, match in enumerate(
        re.finditer(r"(?ms)^```(python|sh)\n(.*?)^```", page.read_text())
    )
]


@pytest.mark.parametrize(("language", "text"), EXAMPLES)
def test_an_example_runs(shared, project, language, text):
    script = REPOSITORY / "examples/digits/train.py"
    project.write({"example.py": text, "train.py": script.read_text()})
    command = [sys.executable, "example.py"] if language == "python" else ["sh", "-ec", text]
    env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    before = shared.redis.get("jobyard:sequence")
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert shared.redis.get("jobyard:sequence") != before, "It submitted nothing."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_pages_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]


def test_the_reference_has_every_public_name_option_command_and_setting():
    classes = [tasks_pkg.Pool, tasks_pkg.Job, tasks_pkg.Batch, tasks_pkg.Shards, tasks_pkg.Shard]
    classes.append(Tabulated)
    names = [name for each in (*classes, type(tasks_pkg.current_job())) for name in vars(each)]
    commands = typer.main.get_command(app).commands.items()
    names += [*tasks_pkg.__all__, *Options.__struct_fields__]
    names += [name for name, command in commands if not command.hidden]
    names += [f"JOBYARD_{name.upper()}" for name in Settings.__dataclass_fields__]
    text = (REPOSITORY / "docs/reference/api.md").read_text()
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]*)`", text))))
    words |= set(re.findall(r"`([\w-]+)`", text))
    assert {name for name in names if not name.startswith("_")} - words == set()
