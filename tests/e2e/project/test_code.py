"""What reaches a job. tests/code has the rules of selection."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tasks_pkg import JobFailed


def git(*args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", *identity, *args], text=True).strip()


def test_promise_6_a_job_runs_the_code_as_it_was_at_submission(pool, project):
    driver = """
from pathlib import Path
from tasks_pkg import Pool
import helper

CONFIG = Path(__file__).with_name("config.txt")

def read(given):
    here = Path(__file__).with_name("config.txt")
    return helper.value(), here.read_text(), CONFIG.read_text(), open(given).read()

drafts = Pool().options(draft=True)
print(drafts.submit(read, str(CONFIG)).id, drafts.run(["cat", CONFIG, "helper.py"]).id)
"""
    project.write(
        {"driver.py": driver, "helper.py": "def value(): return 'old'", "config.txt": "old"}
    )
    function, command = map(
        pool.get_job, subprocess.check_output([sys.executable, "driver.py"], text=True).split()
    )
    project.write({"helper.py": "def value(): return 'new'", "config.txt": "new"})
    assert function.launch().result() == ("old",) * 4
    command.launch().result()
    assert "new" not in command.logs()


def test_a_package_on_the_import_path_comes_from_the_snapshot(pool, project, monkeypatch):
    project.write({"src/mylib.py": "print('old')"})
    monkeypatch.setattr(sys, "path", [*sys.path, str(project.root / "src")])
    job = pool.options(draft=True).run(["python", "-c", "import mylib"])
    project.write({"src/mylib.py": "print('new')"})
    job.launch().result()
    assert job.logs() == "old\n"


def test_staged_unstaged_and_untracked_edits_all_reach_the_job(pool, project, monkeypatch):
    git("init", "-q")
    project.write({"sub/staged": "0", "sub/unstaged": "0", "sub/removed": "0", "top": "top"})
    git("add", ".")
    git("commit", "-qm", "Start")
    project.write({"sub/staged": "1"})
    git("add", ".")
    project.write({"sub/unstaged": "2", "sub/untracked": "3"})
    os.remove("sub/removed")
    monkeypatch.chdir("sub")

    job = pool.run("cat * ../top")
    job.result()
    assert job.logs() == "123top\n"
    assert job._record().spec.origin.commit == git("rev-parse", "HEAD")


def test_what_is_left_out_is_told_and_inputs_bring_it_back(pool, project, capsys):
    project.write({".env": "KEY=1", "id_rsa": "", ".venv/pyvenv.cfg": "", "main.py": ""})
    project.sparse("weights.bin", 30_000_000)
    job = pool.run("ls -A")
    job.result()
    assert job.logs() == "main.py\n"
    assert set(job.left_out()) == {".env", "id_rsa", ".venv/", "weights.bin"}
    assert "weights.bin is a large file" in capsys.readouterr().err

    again = pool.options(inputs=[".env", Path("weights.bin").absolute()]).run("ls -A")
    again.result()
    assert again.logs().split() == [".env", "main.py", "weights.bin"]


def test_code_is_sent_and_fetched_once_and_an_edit_sends_only_itself(cluster, project):
    cluster.worker()
    project.write({"data.bin": os.urandom(2_000_000), "main.py": "1"})

    def traffic_of_a_job():
        cluster.redis.config_resetstat()
        cluster.pool.run("echo spoiled > data.bin.copy; wc -c < data.bin").result()
        stats = cluster.redis.info("stats")
        return stats["total_net_input_bytes"] + stats["total_net_output_bytes"]

    assert traffic_of_a_job() > 4_000_000
    project.write({"main.py": "2"})
    assert traffic_of_a_job() < 200_000


def test_a_job_cannot_spoil_the_next_ones_copy(pool, project):
    project.write({"shared.txt": "clean"})
    jobs = [pool.run("cat shared.txt; echo dirty >> shared.txt") for _ in range(3)]
    assert [job.wait() and job.logs() for job in jobs] == ["clean\n"] * 3


def test_in_place_ships_nothing_and_runs_in_the_submitters_folder(pool, project):
    job = pool.options(in_place=True, draft=True).run("cat late > out")
    project.write({"late": "written after submission"})
    job.launch().result()
    assert Path("out").read_text() == "written after submission"
    assert (job.files(), job.left_out()) == ([], {})


def test_in_place_on_a_node_without_the_folder_fails_with_the_fix(pool, project, tmp_path):
    job = pool.options(in_place=True, draft=True).run("true")
    project.root.rename(tmp_path / "moved")
    with pytest.raises(JobFailed, match="Mount it there"):
        job.launch().result()


def test_the_workers_interpreter_stands_in_for_one_that_the_node_lacks(pool, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/nowhere/bin/python")
    assert pool.submit(lambda: sys.prefix).result() == sys.prefix


def test_the_submitters_interpreter_runs_the_function(pool, tmp_path, monkeypatch):
    wrapper = tmp_path / "python"
    wrapper.write_text(f'#!/bin/sh\nWRAPPED=yes exec {sys.executable} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(wrapper))
    assert pool.submit(os.getenv, "WRAPPED").result() == "yes"

    broken = tmp_path / "broken"
    broken.write_text("#!/bin/sh\necho 'Unknown option: -P' >&2; exit 2\n")
    broken.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(broken))
    with pytest.raises(JobFailed, match=r"must be Python 3\.11 or newer\. It said: Unknown option"):
        pool.submit(os.getpid).result()


def test_bytecode_of_another_python_is_a_clear_failure_and_a_modules_function_runs(pool):
    from tasks_pkg.project import calls

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            calls, "sys", type("Sys", (), {"version_info": (3, 99), "modules": sys.modules})
        )
        by_value, by_name = pool.submit(lambda: 1), pool.submit(abs, -1)
    with pytest.raises(JobFailed, match=r"compiled by Python 3\.99.*move the function to a module"):
        by_value.result()
    assert by_name.result() == 1
