"""No edit gives a stale hit. The variables EDITS and SEED set the length and the choices."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.e2e.cache import random_edits
from tests.e2e.cache.random_edits import DATA, MODULES, WORK
from tests.support.environments.editables import Installer
from tests.support.environments.virtualenv import Virtualenv

EDITS, SEED = os.environ.get("EDITS", "30"), int(os.environ.get("SEED", "4"))


@pytest.fixture
def python(project, tmp_path):
    """Lay out a project with links and editable installs, and return the Python that has them."""
    project.write({"work.py": WORK, "data/a.txt": "", ".gitignore": "build/"})
    project.write({"random_edits.py": Path(random_edits.__file__).read_text()})
    project.write(dict.fromkeys(MODULES.values(), "VALUE = 0\n"))
    os.symlink("../shared", "linked")
    os.symlink("../file.py", "linked_file.py")
    os.symlink("chained", "../hop")
    os.symlink(tmp_path / "hop", "../shared/chained")
    project.write(dict.fromkeys(DATA, ""))
    folders = {
        name.removesuffix(".values"): Path(path).resolve().parent
        for name, path in MODULES.items()
        if name.endswith(".values")
    }
    for folder in folders.values():
        (folder / "__init__.py").touch()

    virtualenv = Virtualenv(tmp_path / "venv")
    install = Installer(virtualenv)
    install.path_file("by_path", folders["by_path"])
    install.mapping("mapped", folders["mapped"])
    install.link_tree("strict", folders["strict"])
    install.exact("exact", folders["exact"])
    install.mapping("outside", folders["outside"])
    return virtualenv.python


@pytest.mark.parametrize(("kind", "seed"), [("function", SEED), ("command", SEED + 1)])
def test_a_cached_answer_equals_a_real_run_after_each_random_edit(shared, python, kind, seed):
    command = [python, "-B", "random_edits.py", kind, EDITS, str(seed)]
    counts = json.loads(subprocess.check_output(command))
    print(kind, counts)
    assert (counts["stale hits"], counts["wrong runs"]) == (0, 0)
    assert counts["hits"] > int(EDITS) / 5
    # Code outside the project counts byte for byte, so a comment there is a miss.
    assert set(counts["needless misses"]) <= {MODULES["outside.values"]}
