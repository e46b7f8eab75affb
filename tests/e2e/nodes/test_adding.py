"""`jobyard add`, `nodes` and `remove`, against real SSH servers."""

import json
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from tasks_pkg import Pool
from tasks_pkg.local.nodes.build import Build
from tasks_pkg.local.nodes.parcel import Parcel, Platform
from tests.support.cluster import BIN, REPOSITORY, jobyard
from tests.support.embedded import processes_of, read_until
from tests.support.environments.lab import run_uv
from tests.support.inside import ended, until
from tests.support.nodes.added_nodes import LONG, add, await_state, files_in, nodes
from tests.support.programs import free_port

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def submitter(tmp_path):
    """A virtualenv with a wheel of Jobyard and scikit-learn, as a user has. Its command runs."""
    build, folder = Build(), tmp_path / "submitter"
    (wheel := tmp_path / build.wheel_name).write_bytes(build.wheel())
    run_uv("venv", "--python", sys.executable, folder)
    pins = REPOSITORY / "constraints.txt"
    run_uv("pip", "install", "--python", folder, "-c", pins, wheel, "scikit-learn")

    def run(*words, code=0):
        command = [folder / "bin/jobyard", *words]
        done = subprocess.run(command, capture_output=True, text=True, timeout=2 * LONG)
        assert done.returncode == code, done.stdout + done.stderr
        return done

    run.folder = folder
    return run


def edit_worker(submitter, line):
    [module] = submitter.folder.glob("lib/*/site-packages/workers/pool_errors.py")
    source = module.read_text()
    module.unlink()  # It is a link into uv's cache.
    module.write_text(f"{source}{line}\n")


def listening_ports(processes):
    found = (connection for process in processes for connection in process.net_connections("inet"))
    return {
        connection.laddr.port for connection in found if connection.status == psutil.CONN_LISTEN
    }


def test_a_bare_account_runs_the_digits_sweep_and_is_left_as_it_was(
    network, embedded, project, submitter
):
    machine = network.machine("gpu1", has_python=False)
    (machine.home / "thesis.tex").write_text("mine")
    assert machine.run(f"python3 -V || ls {project.root} || ls {submitter.folder}").returncode
    # The user's own settings for a shell on that host must neither apply nor get in the way.
    more = f"LocalForward {free_port()} 127.0.0.1:1\nRemoteCommand top\nRequestTTY force"
    network.name("lab", machine.port, more=more)

    added = submitter("add", "lab", "-c", "2")
    assert "Fetching conda-forge's" in added.stderr
    assert added.stdout.split()[:7] == [
        "HOST",
        "STATE",
        "SLOTS",
        "QUEUES",
        "CPUS",
        "MEMORY",
        "GPUS",
    ]
    assert added.stdout.split()[7:11] == ["lab", "idle", "0/2", "default"]
    assert listening_ports(machine.processes()) == {machine.port}
    assert not listening_ports(processes_of(embedded))

    shutil.copy(REPOSITORY / "examples/digits/train.py", project.root)
    sweep = "sweep", "-n", "digits", "--wait", "-m", r"acc=acc (\S+)", "lr=.001,.01", "epochs=5"
    submitter(*sweep, "--", "python", "train.py")
    jobs = Pool().list_jobs()
    assert [(job.status, job.worker) for job in jobs] == [("completed", "lab@gpu1")] * 2
    assert all(job.metric("acc").last > 0.5 for job in jobs)
    submitter("cp", f"{jobs[0].id}:model.joblib", ".")
    assert (project.root / "model.joblib").stat().st_size > 10_000
    assert json.loads(submitter("nodes", "--json").stdout)[0]["is_outdated"] is False

    assert "nothing was changed" in jobyard("remove", "lab", code=2).stderr
    jobyard("remove", "lab", "--yes", timeout=LONG)
    assert files_in(machine.home) == ["thesis.tex"]
    assert not machine.workers()
    assert not machine.run("ls /tmp/jobyard-*").stdout
    assert nodes() == {}
    assert [worker.queues for worker in Pool().list_workers()] == [("here",)]


@pytest.mark.long
def test_hosts_that_cannot_be_added_get_the_cause_and_the_fix_and_keep_nothing(network, tmp_path):
    plain = network.machine("plain")
    network.name("off", free_port())
    network.name("stranger", plain.port, key=network.new_key("other"))
    network.name("unknown", plain.port, known_hosts=tmp_path / "empty")
    changed = tmp_path / "changed"
    changed.write_text(f"[127.0.0.1]:* {network.key.with_suffix('.pub').read_text()}")
    network.name("impostor", plain.port, known_hosts=changed)
    no_index = {"UV_DEFAULT_INDEX": f"http://127.0.0.1:{free_port()}", "UV_HTTP_RETRIES": "0"}
    machines = [
        plain,
        network.machine("strict", settings="AllowStreamLocalForwarding no"),
        network.machine("offline", env=no_index),
    ]
    forced = network.machine("forced", settings="ForceCommand /bin/sh")
    (forced.home / "install").mkdir()
    full = network.machine("full", disk="50m")
    expected = {
        "off": ("Connection refused", "Check that it is up"),
        "stranger": ("Permission denied", "ssh-copy-id stranger"),
        "unknown": ("Host key verification failed", "Run `ssh unknown` once"),
        "impostor": ("Host key verification failed", "Its host key has changed"),
        "strict": ("forward", "AllowStreamLocalForwarding"),
        "offline": ("uv says", "needs a package index"),
        "forced": ("does not run the command", "ForceCommand"),
        "full": ("too full", "Make room"),
    }

    done = add(*expected, code=1)
    for host, phrases in expected.items():
        [line] = [line for line in done.stderr.splitlines() if f" {host}: Not added." in line]
        assert all(phrase in line for phrase in phrases), line
    assert (done.stdout, nodes()) == ("", {})
    assert [files_in(machine.home) for machine in machines] == [[], [], []]
    assert files_in(forced.home) == ["install"]
    assert not full.run("ls -A").stdout
    assert not (tmp_path / "empty").exists()


def test_an_interrupted_add_leaves_nothing(network):
    machine = network.machine("gpu1")
    with subprocess.Popen(
        [BIN / "jobyard", "add", "gpu1"], stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as adding:
        read_until(adding.stderr, "Installing")
        assert "Another command" in jobyard("remove", "gpu1", "--yes", code=2).stderr
        os.killpg(adding.pid, signal.SIGINT)
        assert "Not added" in adding.stderr.read()
    assert adding.returncode == 130
    assert (files_in(machine.home), nodes()) == ([], {})


@pytest.mark.long
def test_adding_again_upgrades_a_node_once_its_job_has_ended(network, gate, submitter):
    machine = network.machine("gpu1")
    add("gpu1", "-Q", "gpu", "-c", 1)
    [first] = machine.workers()
    assert "Sending" not in add("gpu1").stderr
    assert machine.workers() == [first]

    pool = Pool().options(queue="gpu", environment="node")
    job = pool.run(f"echo 1 >> {gate.folder}/started; {gate.until_open}")
    gate.reached()
    add("gpu1", "-c", 2)
    until(lambda: any(worker.draining for worker in pool.list_workers()))
    add("gpu1", "-c", 1)
    assert (nodes()["gpu1"]["state"], machine.workers()) == ("busy", [first])

    edit_worker(submitter, "import os; assert not os.path.exists('/tmp/bad'), 'No import'")
    machine.run("touch /tmp/bad")
    assert "No import" in submitter("add", "gpu1", code=1).stderr
    machine.run("rm /tmp/bad")
    assert nodes()["gpu1"]["state"] == "busy"

    edit_worker(submitter, "NEWER = True")
    assert "has another build" in submitter("nodes").stdout
    assert "restarts once it has finished 1 job" in submitter("add", "gpu1").stderr
    later = pool.run("python -c 'from workers.pool_errors import NEWER'")
    assert nodes()["gpu1"]["state"] == "restarting"

    gate.open()
    assert [len(ended(submitted).attempts) for submitted in (job, later)] == [1, 1]
    assert (job.status, later.status) == ("completed", "completed")
    assert await_state("gpu1", "idle")["queues"] == ["gpu"]
    until(lambda: len(list(machine.home.glob(".jobyard/*/install/builds/*"))) == 1)

    edit_worker(submitter, "import sys; assert 'worker' not in sys.argv, 'A broken build'")
    assert "A broken build" in submitter("add", "gpu1", code=1).stderr
    assert ended(pool.run("true")).status == "completed"


@pytest.mark.long
def test_an_upgrade_that_is_interrupted_at_its_end_goes_on(network, submitter):
    network.machine("gpu1")
    submitter("add", "gpu1")
    held = network.shared / "held"
    held.touch()
    is_held = f"'worker' in sys.argv and os.path.exists('{held}')"
    edit_worker(submitter, f"import os, sys, time\nwhile {is_held}: time.sleep(0.05)")
    command = [submitter.folder / "bin/jobyard", "add", "gpu1", "-c", "3"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as adding:
        read_until(adding.stderr, "Starting its worker")
        adding.send_signal(signal.SIGINT)
        assert "too late to undo" in adding.stderr.read()
    held.unlink()
    assert await_state("gpu1", "idle")["slots"] == 3


@pytest.mark.long
def test_removing_waits_for_jobs_and_keeps_what_is_not_ours(network, gate):
    machine = network.machine("gpu1")
    add("gpu1")
    [folder] = machine.home.glob(".jobyard/*")
    kept = ["home/config.toml", "home/kept/job/token/model.pt", "home/mine/a", "notes.txt"]
    for name in kept:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    pool = Pool().options(environment="node")
    job = pool.run(f"echo 1 >> {gate.folder}/started; {gate.until_open}")
    gate.reached()

    command = [BIN / "jobyard", "remove", "gpu1", "--yes"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as removing:
        read_until(removing.stderr, "Waiting for 1 job")
        until(lambda: any(worker.draining for worker in pool.list_workers()))
        later = pool.run("true")
        gate.open()
        assert "stays on gpu1" in removing.stderr.read()
    assert removing.returncode == 0
    assert (job.status, len(job.attempts), later.status) == ("completed", 1, "queued")
    assert [name for name in files_in(folder) if (folder / name).is_file()] == kept


@pytest.mark.parametrize("host", ["a b", "ada:s3cret@host", "host:0", "$(id)", "", "-oProxyJump=x"])
def test_a_text_that_is_no_host_is_refused_before_anything_starts(embedded, host):
    said = jobyard("add", "--", host, code=2).stderr
    assert "is not a host" in said
    assert "s3cret" not in said
    assert not embedded.exists()


def test_nodes_are_managed_only_on_the_machine_of_an_embedded_pool(embedded):
    for words in (["add", "gpu1"], ["nodes"], ["remove", "gpu1"]):
        said = jobyard(*words, env={"JOBYARD_URL": "ssh://desk"}, code=2).stderr
        assert "Run this on desk" in said
    assert "No node 'gpu1'" in jobyard("remove", "gpu1", code=2).stderr


def test_a_missing_ssh_is_named(network):
    said = add("gpu1", env={"JOBYARD_SSH": "no-such-ssh -v"}, code=1).stderr
    assert "There is no command 'no-such-ssh -v' here" in said


def test_a_node_without_glibc_gets_a_uv_that_needs_none(tmp_path):
    Parcel(tmp_path, Platform(os.uname().machine, glibc="")).add_uv()
    assert "musl" in subprocess.check_output([tmp_path / "other-uv/bin/uv", "-V"], text=True)
