"""What git says about a project, and what happens when it cannot say."""

import subprocess

import pytest

from tasks_pkg import JobyardError
from tasks_pkg.project.git import Repository, inspect_repository
from tasks_pkg.project.snapshot import take_snapshot


def shell(line):
    subprocess.run(line, shell=True, check=True)


def shipped(project):
    return set(take_snapshot(project.root, [], project.root / "state").entries)


def test_a_checkout_of_another_user_gives_gits_error_until_it_is_trusted(project, monkeypatch):
    project.write({".gitignore": "*.yaml", "tracked.yaml": ""})
    shell("git init -q; git add -f tracked.yaml")
    # Git's own tests use this variable, since only root can give a folder away.
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    with pytest.raises(JobyardError, match=f"--add safe.directory {project.root}"):
        shipped(project)

    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(project.root.parent / "gitconfig"))
    shell(f"git config --global --add safe.directory {project.root}")
    assert "tracked.yaml" in shipped(project)


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        ("echo damaged > .git/index", "index file"),
        ("echo '[' >> .git/config", "bad config line"),
        ("rm -r .git; echo 'gitdir: /moved/away' > .git", "not a git repository: /moved/away"),
    ],
)
def test_a_damaged_repository_gives_gits_error(project, damage, said):
    shell("git init -q")
    assert inspect_repository(project.root).commit is None
    shell(damage)
    with pytest.raises(JobyardError, match=said):
        shipped(project)


@pytest.mark.parametrize("text", ["gitdir: ../../.git/modules/x", ""])
def test_a_nested_git_file_that_leads_nowhere_is_passed_over(project, text):
    project.write({"vendor/x/.git": text, "vendor/x/a.py": ""})
    shell("git init -q")
    assert shipped(project) == {"vendor/x/a.py"}


def test_an_empty_git_folder_only_marks_the_root(project):
    shell("mkdir .git; touch a")
    assert shipped(project) == {"a"}


def test_without_git_a_repository_is_a_plain_folder(project, monkeypatch):
    shell("git init -q; touch a; git add a")
    monkeypatch.setenv("PATH", "/nowhere")
    assert inspect_repository(project.root)._replace(exclude_files=()) == Repository()


@pytest.mark.parametrize("rules", ["sub/.gitignore", ".git/info/exclude"])
def test_a_tracked_file_is_still_shipped_after_a_new_rule_ignores_it(project, rules):
    project.write({"sub/tracked.yaml": "", "sub/untracked.yaml": ""})
    shell("git init -q; git add sub/tracked.yaml")
    assert shipped(project) == {"sub/tracked.yaml", "sub/untracked.yaml"}
    project.write({rules: "*.yaml"})
    assert shipped(project) - {rules} == {"sub/tracked.yaml"}
