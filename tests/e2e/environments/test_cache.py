"""A hit needs the packages that the run imported, in the environment that the job would get."""

import signal

import pytest

from tests.support.environments.lab import Python
from tests.support.inside import until

REPORT = "--cache", "--", "python", "report.py"
MINE = "--environment", "mine"


def completed(job):
    job.result()
    return job


def end(worker):
    worker.send_signal(signal.SIGTERM)
    worker.wait()


@pytest.mark.parametrize("where", ["one machine", "built", "built after a failure"])
def test_an_upgrade_misses_a_linter_hits_and_neither_needs_a_worker(lab, where):
    start = lab.cluster.worker if where == "one machine" else lab.node
    flags = (*MINE, *REPORT) if where == "built" else REPORT
    worker = start()
    first = completed(lab.run(*flags))
    end(worker)
    lab.submitter.install("linter")
    assert lab.run(*flags).cached

    lab.submitter.install("alpha==2.0")
    upgraded = lab.run(*flags)
    assert f"Against job {first.id}, alpha was 1.0." in upgraded.why()
    start()
    assert upgraded.result() == {"alpha": "2.0"}
    lab.submitter.install("alpha==1.0")
    assert lab.run(*flags).source == first.id


def test_a_version_overrides_the_packages(lab):
    lab.cluster.worker()
    completed(lab.run("--version", "1", *REPORT))
    lab.submitter.install("alpha==2.0")
    assert lab.run("--version", "1", *REPORT).cached


@pytest.mark.parametrize(
    "body",
    [
        "importlib.import_module('alpha')",
        "subprocess.run([sys.executable, '-c', 'import alpha'], check=True)",
        "multiprocessing.get_context('spawn').Pool(1).apply(exec, ['import alpha'])",
        "os.wait() if os.fork() else (__import__('alpha'), os._exit(0))",
    ],
)
@pytest.mark.parametrize("preload", [None, "alpha"])
def test_an_import_counts_in_any_process_of_a_function(lab, body, preload):
    lab.cluster.worker()
    script = f"""
        import importlib, multiprocessing, os, subprocess, sys
        def work():
            {body}
        if __name__ == "__main__":
            print(pool.options(cache=True, preload={preload!r}).submit(work).id)
    """
    completed(*lab.script(script))
    assert lab.script(script)[0].cached
    lab.submitter.install("alpha==2.0")
    assert "alpha was 1.0" in lab.script(script)[0].why()


def test_a_package_that_was_looked_for_in_vain_counts(lab):
    lab.cluster.worker()
    lab.project.write({"report.py": "try: import linter\nexcept ImportError: pass"})
    completed(lab.run(*REPORT))
    lab.submitter.install("linter")
    assert "linter was not installed" in lab.run(*REPORT).why()


def test_the_packages_of_another_python_that_the_job_starts_count(lab, tmp_path):
    other = Python(tmp_path / "other", is_blank=True)
    other.install("alpha==1.0")
    lab.cluster.worker()
    command = "--cache", "--", other.python, "report.py"
    completed(lab.run(*command))
    lab.submitter.install("alpha==2.0")
    assert lab.run(*command).cached
    other.install("alpha==2.0")
    assert lab.run(*command).result() == {"alpha": "2.0"}


def test_a_job_on_a_nodes_own_packages_goes_by_those(lab):
    node = lab.node("alpha==1.0")
    completed(lab.run(*REPORT))
    lab.submitter.install("alpha==2.0")
    assert lab.run(*REPORT).cached
    lab.submitter.install("alpha==1.0")
    node.python.install("alpha==2.0")
    job = lab.run(*REPORT)
    assert job.result() == {"alpha": "2.0"}
    assert "alpha was 1.0" in job.why()
    end(node)
    assert lab.run(*REPORT).source == job.id


def test_a_built_result_serves_a_job_on_a_node_only_if_that_has_the_same_versions(lab):
    lab.node("alpha==2.0")
    assert lab.run(*MINE, *REPORT).result() == {"alpha": "1.0"}
    assert lab.run(*REPORT).result() == {"alpha": "2.0"}
    lab.project.write({"r.txt": "alpha==2.0\nlinter"})
    assert lab.run("--environment", "r.txt", *REPORT).result() == {"alpha": "2.0"}
    assert lab.run(*MINE, *REPORT).result() == {"alpha": "1.0"}


def test_duplicates_with_other_packages_do_not_share_a_run(lab):
    first = lab.run(*MINE, *REPORT)
    lab.submitter.install("alpha==2.0")
    second = lab.run(*MINE, *REPORT)
    lab.node(slots=2)
    assert [first.result(), second.result()] == [{"alpha": "1.0"}, {"alpha": "2.0"}]


def test_a_draft_goes_by_the_packages_at_its_launch(lab):
    lab.cluster.worker()
    completed(lab.run(*REPORT))
    draft = lab.run("--draft", *REPORT)
    lab.submitter.install("alpha==2.0")
    assert draft.launch().result() == {"alpha": "2.0"}


def waiting_job(lab, gate):
    code = (
        "import alpha, os, time, tasks_pkg\n"
        "open('checkpoint', 'w').write(alpha.VERSION)\n"
        "tasks_pkg.current_job().save('checkpoint')\n"
        f"open('{gate.folder}/started', 'a').write('1\\n')\n"
        f"while not os.path.exists('{gate.folder}/open'): time.sleep(0.02)"
    )
    lab.project.write({"report.py": code})
    job = lab.run(*REPORT)
    gate.reached()
    return job


def test_a_package_that_is_changed_under_a_job_keeps_it_out_of_the_cache(lab, gate):
    lab.cluster.worker()
    job = waiting_job(lab, gate)
    lab.submitter.install("alpha==2.0")
    gate.open()
    assert "alpha was installed or changed while it ran" in completed(job).why()


@pytest.mark.parametrize("ending", ["stopped", "lost"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_resumed_job_is_cached_only_if_its_attempts_had_one_version(lab, gate, ending, version):
    worker = lab.cluster.worker()
    job = waiting_job(lab, gate)
    if ending == "stopped":
        assert job.stop().wait(30)
        end(worker)
    else:
        worker.kill()
        lab.cluster.monitor()
        lab.cluster.expire_lease(job, worker)
    lab.submitter.install(f"alpha=={version}")
    gate.open()
    lab.cluster.worker()
    job.resume()
    until(lambda: job.status == "completed")
    assert ("had other versions" in job.why()) == (version == "2.0")
    assert lab.run(*REPORT).cached == (version == "1.0")


OPTIONAL = "try: import yaml; print('{\"has\": true}')\nexcept ImportError: print('{}')"


def test_an_optional_package_that_a_lock_file_gains_counts_but_a_linter_does_not(lab):
    lab.index.publish("pyyaml", "1.0", files={"yaml.py": ""})
    lab.node()

    def run(text):
        lab.project.write({"report.py": OPTIONAL, "r.txt": text})
        return lab.run("--environment", "r.txt", *REPORT)

    assert run("alpha").result() == {}
    assert run("alpha\nlinter").cached
    assert run("alpha\npyyaml").result() == {"has": True}


def test_an_optional_package_that_another_python_gains_counts(lab, tmp_path):
    other = Python(tmp_path / "other", is_blank=True)
    lab.project.write({"report.py": OPTIONAL.replace("yaml", "linter")})
    lab.cluster.worker()
    command = "--cache", "--", other.python, "report.py"
    assert lab.run(*command).result() == {}
    other.install("linter")
    assert lab.run(*command).result() == {"has": True}


def test_a_run_whose_child_has_only_its_python_path_is_not_cached(lab):
    child = "[sys.executable, '-c', 'import alpha'], env={'PYTHONPATH': os.environ['PYTHONPATH']}"
    lab.project.write({"report.py": f"import os, subprocess, sys\nsubprocess.run({child})"})
    lab.cluster.worker()
    assert "keep the job's other variables" in completed(lab.run(*REPORT)).why()


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("python report.py", {"alpha/member.py": ""}),
        ("python report.py", {"added-1.0.dist-info/entry_points.txt": "[alpha11]\na = added\n"}),
        ("python -c 'import importlib.metadata as m; m.version(\"Added\")' || true", {}),
    ],
    ids=["a member of its namespace", "its plugin", "one whose version was asked for"],
)
def test_a_new_package_counts_if_the_run_would_have_met_it(lab, line, files):
    lab.index.publish("added", "1.0", files=files)
    lab.cluster.worker()
    completed(lab.run("--cache", "--", line))
    lab.submitter.install("added")
    assert "added was not installed" in lab.run("--cache", "--", line).why()


def test_a_package_counts_if_the_command_names_its_program(lab):
    lab.cluster.worker()
    for version in ("1.0", "2.0"):
        script = {f"tool-{version}.data/scripts/compiled": f"#!/bin/sh\necho {version}\n"}
        lab.index.publish("tool", version, files=script)
        lab.submitter.install(f"tool=={version}")
        assert completed(lab.run("--cache", "--", "compiled")).logs() == f"{version}\n"


def test_what_a_preloaded_package_has_looked_for_in_vain_counts(lab):
    code = "try: import linter; FOUND = True\nexcept ImportError: FOUND = False"
    lab.index.publish("heavy", "1.0", files={"heavy/__init__.py": code})
    lab.submitter.install("heavy")
    lab.cluster.worker()
    script = """
        pool = pool.options(cache=True, preload="heavy")
        print(pool.submit(lambda: __import__("heavy").FOUND).id)
    """
    assert lab.script(script)[0].result() is False
    lab.submitter.install("linter")
    assert lab.script(script)[0].result() is True
