"""A folder's name is used again only when nothing else can reach that path."""

import shutil
import subprocess

import pytest

from workers.workspace import job_folders
from workers.workspace.job_folders import JobFolders


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.setattr(job_folders, "_SECONDS_TO_WAIT_FOR_A_NAME", 0.2)
    return JobFolders(tmp_path / "home", "first")


def test_a_name_is_not_used_again_while_a_process_is_left_in_its_removed_folder(folders):
    earlier = folders.create()
    with subprocess.Popen(["cat"], cwd=earlier, stdin=subprocess.PIPE):
        folders.remove(earlier)
        assert folders.create_again(earlier) != earlier
    assert folders.create_again(earlier) == earlier


def test_folders_are_made_and_kept_after_a_user_has_deleted_them_all(folders, tmp_path):
    other = JobFolders(tmp_path / "home", "second")
    earlier = folders.create()
    shutil.rmtree(tmp_path / "home/work")
    assert folders.in_use() == []
    assert folders.create_again(earlier) == earlier
    assert other.create_again(earlier) != earlier
    assert folders.in_use() == [earlier]
    assert earlier.is_dir()
