"""A slot uses its copy of the project again, and no job can tell."""

import os
import sys

import pytest

from tests.support.inside import until

LOOK = "find ../.. -name __pycache__ -prune -o -printf '%p %y %m %n %l\\n' | sort; cat a d/b d/e/c"
DAMAGE = {
    "echo x > a": ["a"],
    "cp -p a t; printf z | dd of=a conv=notrunc; touch -r t a; rm t": ["a"],
    "rm d/b; mkdir d/b; touch d/b/new": ["d/b/new"],
    "chmod 700 a d/b": ["a", "d/b"],
    "mv d/e d/f": ["d/f/c"],
    "rm -r d; ln -s /tmp d": [],
    "rm link; ln -s d/b link": [],
    "ln a d/hard": ["a", "d/hard"],
    "touch ../above ../../higher empty/new": ["../../higher", "../above", "empty/new"],
    "chmod 700 . ..; touch new": ["new"],
    "cat a; ls -R": [],
}


@pytest.fixture
def one_slot(cluster, project):
    project.write({"a": "a\n", "d/b": "b\n", "d/e/c": "c\n"})
    (project.root / "empty").mkdir()
    (project.root / "link").symlink_to("a")
    cluster.worker()
    return cluster.pool


def output(pool, line):
    job = pool.run(line)
    job.result()
    return job.logs()


def test_whatever_a_job_does_to_its_copy_the_next_finds_the_project_as_shipped(one_slot):
    pristine = output(one_slot, LOOK)
    for line, files in DAMAGE.items():
        job = one_slot.run(line)
        assert (job.result(), job.files()) == (None, files), line
        assert output(one_slot, LOOK) == pristine, line


def test_a_copy_is_used_again_even_after_someone_has_been_at_it(one_slot):
    folder = output(one_slot, "pwd; touch mark").strip()
    until(lambda: not os.path.exists(f"{folder}/mark"))
    assert output(one_slot, "pwd").strip() == folder
    one_slot.run("true").result()
    os.remove(f"{folder}/d/b")
    assert output(one_slot, "cat d/b") == "b\n"


def test_bytecode_is_kept_unless_its_source_was_changed_and_still_counts_as_a_read(
    one_slot, project
):
    project.write({"m.py": "VALUE = 1"})
    show = f"{sys.executable} -E -s -c 'import m; print(m.VALUE)'"
    assert (
        output(one_slot, f"cp -p m.py t; printf 'VALUE = 2' > m.py; touch -r t m.py; {show}")
        == "2\n"
    )
    assert output(one_slot, show) == "1\n"
    assert output(one_slot, "ls __pycache__").startswith("m.")
    cached = one_slot.options(cache=True)
    assert output(cached, show) == "1\n"
    project.write({"m.py": "VALUE = 3"})
    assert output(cached, show) == "3\n"


def test_kept_bytecode_serves_no_other_file_and_hides_no_read(one_slot, project):
    project.write({"m.py": "VALUE = 1", "n.py": "VALUE = 2"})
    show = f"{sys.executable} -c 'import m; print(m.VALUE)'"
    assert [output(one_slot, line) for line in (show, f"mv n.py m.py; {show}", show)] == [
        "1\n",
        "2\n",
        "1\n",
    ]
    cached, rewrite = one_slot.options(cache=True), show[:-1] + """; open("m.py", "w")'"""
    assert output(cached, rewrite) == "1\n"
    project.write({"m.py": "VALUE = 3"})
    assert output(cached, rewrite) == "3\n"


def test_what_a_config_script_looks_for_counts(pool, project):
    cached = pool.options(cache=True, configs={"run.sh": "test -f flag; echo $?"})
    assert output(cached, ["sh", "run.sh"]) == "1\n"
    project.write({"flag": ""})
    assert output(cached, ["sh", "run.sh"]) == "0\n"
