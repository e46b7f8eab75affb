"""What a snapshot takes from behind links to folders outside the project."""

import os

import pytest

from tasks_pkg.model.values import limits
from tasks_pkg.project import fingerprint
from tasks_pkg.project.snapshot import take_snapshot
from tests.support.inside import until

FILE = None


@pytest.fixture
def shipped(project, tmp_path):
    """Write files beside the project, link to `shared`, and return each entry's link or FILE."""

    def shipped(names="", **links):
        project.write({f"../{name}": "" for name in names.split()})
        for name, target in {"shared": "../shared", **links}.items():
            if not os.path.lexists(name):
                os.symlink(target, name)
        entries = take_snapshot(project.root, [], tmp_path / "state").entries
        return {
            path: entry.link and entry.link.replace(str(tmp_path), "")
            for path, entry in entries.items()
            if not path.startswith(".")
        }

    return shipped


@pytest.mark.parametrize(
    "names",
    [
        "a.py",
        "a.py README.md",
        "run.sh",
        "a.py requirements.txt",
        "setup.py configs/a.toml",
        "__init__.py a.json b.json",
        "a.py deep/b.py deep/er/c.py",
        "pyproject.toml a.txt b.txt src/lab/__init__.py",
        "lab/__init__.py lab/a.txt",
    ],
)
def test_a_folder_of_source_is_shipped(shipped, names):
    paths = [f"shared/{name}" for name in names.split()]
    assert shipped(" ".join(paths)) == dict.fromkeys(paths, FILE)


@pytest.mark.parametrize(
    "names",
    [
        "a.csv",
        "config.yaml",
        "download.py train/a.jpg test/a.jpg",
        "run1/train.py run1/log.txt run1/model.pt",
        "pyvenv.cfg a.py",
        "plot.py all.csv",
        "plot.py tables.py run1/a.csv",
        "run1/train.py run2/train.py",
        "sometool/setup.py ckpt/a",
        "sometool/__init__.py ckpt/a",
    ],
)
def test_a_folder_of_data_stays_a_link(shipped, names):
    assert shipped(" ".join(f"shared/{name}" for name in names.split())) == {"shared": "/shared"}


def test_a_folder_that_is_named_for_its_configs_is_shipped(shipped):
    found = shipped("conf/config.yaml conf/model/small.yaml", shared="../conf")
    assert found == {"shared/config.yaml": FILE, "shared/model/small.yaml": FILE}


def test_a_linked_packages_metadata_is_shipped_even_if_git_ignores_it(shipped, project):
    project.write({"../shared/.gitignore": "*.egg-info/"})
    names = ["shared/setup.py", "shared/src/lab/__init__.py", "shared/src/lab.egg-info/PKG-INFO"]
    assert shipped(" ".join(names)) == dict.fromkeys([*names, "shared/.gitignore"], FILE)


def test_what_is_not_shipped_from_beside_the_source_stays_a_link(shipped, project, monkeypatch):
    monkeypatch.setattr(limits, "LINKED_RESOURCES", 2)
    project.sparse("../shared/weights.bin", 2_000_000)
    project.write({"../shared/.gitignore": "*.log"})
    os.mkdir("../shared/out")
    names = "__init__.py a.log .env __pycache__/a templates/a.html images/1 images/2 images/3"
    assert shipped(" ".join(f"shared/{name}" for name in names.split())) == {
        "shared/.gitignore": FILE,
        "shared/__init__.py": FILE,
        "shared/templates/a.html": FILE,
        **{
            f"shared/{name}": f"/shared/{name}"
            for name in (".env", "a.log", "images", "out", "weights.bin")
        },
    }


def test_chains_are_followed_and_cycles_stay_within_the_snapshot(shipped, project, tmp_path):
    project.write({"own.py": "", "../shared/__init__.py": "", "../more/b.py": ""})
    links = {
        "../hop": "shared",
        "../shared/itself": ".",
        "../shared/more": tmp_path / "more",
        "../more/back": "../shared",
        "../shared/c.py": "../more/b.py",
        "../shared/own.py": project.root / "own.py",
        "../shared/up": "..",
        "../shared/loop": "loop",
    }
    assert shipped(shared="../hop", twice=tmp_path / "shared", **links) == {
        "own.py": FILE,
        "shared/__init__.py": FILE,
        "shared/c.py": FILE,
        "shared/itself": ".",
        "shared/loop": "/shared/loop",
        "shared/more/b.py": FILE,
        "shared/more/back": "..",
        "shared/own.py": "../own.py",
        "shared/up": "",
        "twice": "shared",
    }


@pytest.mark.parametrize(
    ("file", "rule"),
    [(".gitignore", "shared"), (".gitignore", "shared/"), (".jobyardignore", "shared/")],
)
def test_an_ignore_rule_keeps_a_link_to_a_package(shipped, project, file, rule):
    project.write({file: rule})
    assert shipped("shared/__init__.py shared/img/a.png") == {"shared": "/shared"}


def test_a_named_link_to_a_folder_without_source_stays_a_link(shipped, project):
    project.write({".jobyardignore": "!shared"})
    assert shipped("shared/a.csv") == {"shared": "/shared"}


def test_jobyardignore_ships_source_from_among_data(shipped, project):
    project.write({".jobyardignore": "!shared"})
    assert shipped("shared/a.py shared/train/1 shared/test/1") == {
        "shared/a.py": FILE,
        "shared/test": "/shared/test",
        "shared/train": "/shared/train",
    }


def test_a_data_set_is_not_walked(shipped, monkeypatch):
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    names = " ".join(f"shared/{group}/{image}" for group in range(60) for image in range(100))
    assert shipped(names) == {"shared": "/shared"}
    assert len(listed) < 25


def test_too_much_source_stays_a_link(shipped, monkeypatch):
    monkeypatch.setattr(limits, "LINKED_ENTRIES", 2)
    assert shipped("shared/a.py shared/b.py shared/c.py") == {"shared": "/shared"}


@pytest.mark.parametrize("edited", ["shared/a.py", "shared/sub/new.py", "data/__init__.py"])
def test_a_client_sees_an_edit_behind_a_link(shipped, project, monkeypatch, edited):
    shipped("shared/a.py shared/sub/b.py data/a.csv", data="../data")
    monkeypatch.setattr(fingerprint, "SETTLED_NS", 2 * 10**7)

    def snapshot():
        return take_snapshot(project.root, [], project.root / "state")

    first = until(lambda: snapshot() is snapshot() and snapshot())
    project.write({f"../{edited}": "edited = 1"})
    assert snapshot().digest != first.digest
