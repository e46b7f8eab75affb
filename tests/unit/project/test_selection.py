import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tasks_pkg import InvalidInput
from tasks_pkg.model.spec import Entry, Manifest
from tasks_pkg.model.values import limits
from tasks_pkg.project.discovery import find_project
from tasks_pkg.project.snapshot import FileChanged, take_snapshot
from tasks_pkg.project.unpack import CodeCache


@pytest.fixture
def snapshot_with(project):
    return lambda *inputs: take_snapshot(project.root, inputs, project.root / "state")


def test_ignore_files_are_read_as_git_reads_them(project, snapshot_with):
    names = "a.log keep.log sub/b.log sub/c.tmp c.tmp private forced.log"
    names += " build/x build/forced sub/build/y"
    project.write(dict.fromkeys(names.split(), ""))
    project.write(
        {".gitignore": "*.log\n!keep.log\n/build/\n!\n\\", "sub/.gitignore": "*.tmp\n!b.log"}
    )
    subprocess.run("git init -q; git add -f forced.log build/forced", shell=True, check=True)
    project.write({".git/info/exclude": "private"})
    listed = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], text=True)
    assert "build/forced" in listed
    assert set(snapshot_with().entries) == set(listed.split())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_jobyardignore_leaves_out_and_brings_back(project, snapshot_with, encoding):
    project.write({"notes/a": "", "out/b": "", "test.pem": "", ".gitignore": "out/"})
    project.write({".jobyardignore": "notes/\r\n!out/\r\n!test.pem\r\n.*ignore".encode(encoding)})
    assert list(snapshot_with().entries) == ["out/b", "test.pem"]
    assert snapshot_with().left_out["notes/"] == "is in .jobyardignore"


def test_secrets_environments_and_the_state_folder_are_left_out(project, snapshot_with):
    left = ".env .env.local deep/server.key .ssh/id env/pyvenv.cfg conda/conda-meta/x state/pool"
    project.write(dict.fromkeys([*left.split(), ".env.example", "env.py", "__pycache__/x"], ""))
    assert list(snapshot_with().entries) == [".env.example", "env.py"]
    assert list(snapshot_with("deep").entries) == [".env.example", "env.py"]


def test_an_input_deep_in_an_ignored_folder_brings_only_itself(project, snapshot_with):
    project.write({".gitignore": "data\n.*", "data/a/wanted": "", "data/a/no": "", "data/b/no": ""})
    assert list(snapshot_with("data/a/wanted").entries) == ["data/a/wanted"]
    assert len(snapshot_with("data").entries) == 3


def test_gigabytes_of_data_are_left_out_and_the_source_beside_them_is_not(project, snapshot_with):
    project.write({"src/data/prepare.py": "", "src/config.yaml": "", "src/model/net.py": ""})
    for index in range(100):
        project.sparse(f"src/data/{index}.npy", 20_000_000)
        for image in range(6):
            project.sparse(f"images/{index}/{image}.jpg", 20_000_000)
    snapshot = snapshot_with()
    assert list(snapshot.entries) == ["src/config.yaml", "src/data/prepare.py", "src/model/net.py"]
    assert snapshot.left_out["src/data/"] == snapshot.left_out["images/"] == "holds a lot of data"
    assert len(snapshot.left_out) < 10
    assert snapshot.workspace_path(f"{project.root}/src/model") == "src/model"
    assert snapshot.workspace_path(f"{project.root}/src/data") is None


def test_a_huge_tree_or_a_home_is_refused_with_the_fix(project, snapshot_with, monkeypatch):
    for index in range(30):
        project.sparse(f"part{index}", 20_000_000)
    with pytest.raises(InvalidInput, match=r"largest parts are part0 \(20 MB\).*\.jobyardignore"):
        snapshot_with()
    monkeypatch.setattr(limits, "CODE", 10**12)
    monkeypatch.setenv("HOME", str(project.root))
    with pytest.raises(InvalidInput, match="Move the code to a folder of its own"):
        snapshot_with()


def test_links_inside_stay_links_and_a_file_outside_is_copied(project, snapshot_with, tmp_path):
    (tmp_path / "outside").write_text("text")
    project.write({"real": ""})
    links = {
        "in": project.root / "real",
        "out": tmp_path / "outside",
        "data": tmp_path,
        "broken": "x",
    }
    for name, target in links.items():
        os.symlink(target, name)
    os.symlink("loop", "loop")
    os.mkfifo("pipe")
    found = {name: entry.link or entry.size for name, entry in snapshot_with().entries.items()}
    assert found == {"data": str(tmp_path), "in": "real", "out": 4, "real": 0}


def test_an_edit_during_the_upload_is_noticed_and_a_growing_log_is_not_one(project, snapshot_with):
    project.write({"log": "one"})
    snapshot = snapshot_with()
    digest = snapshot.entries["log"].digest
    project.write({"log": "one two"})
    assert list(snapshot.contents([digest])) == [(digest, b"one")]
    project.write({"log": "two"})
    with pytest.raises(FileChanged):
        list(snapshot.contents([digest]))


@pytest.mark.parametrize(
    "path", ["../escaped", "{outside}/escaped", "a/../../escaped", "link/escaped"]
)
def test_unpacking_never_writes_outside_its_folder(tmp_path, path):
    empty = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
    entries = {
        "link": Entry("", 0, link=str(tmp_path)),
        path.format(outside=tmp_path): Entry(empty, 0),
    }
    blobs = SimpleNamespace(read_many=lambda items: ([b""] for _ in items))
    with pytest.raises((InvalidInput, FileExistsError)):
        CodeCache(tmp_path / "cache", blobs).unpack(Manifest(entries), tmp_path / "root")
    assert not (tmp_path / "escaped").exists()


def test_the_project_is_the_git_root_or_else_the_scripts_folder(project, monkeypatch, tmp_path):
    project.write({"tools/driver.py": ""})
    main = type(sys)("__main__")
    main.__file__ = str(project.root / "tools/driver.py")
    monkeypatch.setitem(sys.modules, "__main__", main)
    tools = project.root / "tools"
    assert find_project(for_command=False, in_place=False) == (tools, tools)
    assert find_project(for_command=True, in_place=False) == (project.root, project.root)
    Path(".git").mkdir()
    assert find_project(for_command=False, in_place=False) == (project.root, project.root)
    monkeypatch.chdir(tmp_path)
    assert find_project(for_command=False, in_place=False) == (project.root, tools)
