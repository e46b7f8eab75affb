"""Jobs in an image, under the real Apptainer and Podman."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from tasks_pkg import InvalidInput, JobFailed, Status
from tests.support.cluster import jobyard
from tests.support.environments import images
from tests.support.inside import until

SLEEP = f"300.{os.getpid()}"
SAVER = """
import pathlib, signal, sys, time
if pathlib.Path("checkpoint").exists():
    sys.exit(print("resumed from", pathlib.Path("checkpoint").read_text()))
def save(*_):
    time.sleep(0.5)
    pathlib.Path("checkpoint").write_text(open("/etc/image-name").read())
    sys.exit()
signal.signal(signal.SIGTERM, save)
print("ready")
time.sleep(300)
"""


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    return images.make_root(tmp_path_factory.mktemp("image") / "root")


class Runtime:
    """One of the two, with the image in the form that is its own."""

    def __init__(self, name, folder):
        self.name, self._folder = name, folder
        self.image = str(folder / "image.sif") if name == "apptainer" else "localhost/test:1"

    def run(self, *args, **options):
        command = [self.name, *map(str, args)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout

    def build(self, root):
        if self.name == "apptainer":
            fast = "--mksquashfs-args", "-noD -noF"
            self.run("--quiet", "build", "--force", *fast, self.image, root)
        else:
            archive = subprocess.run(["tar", "-C", root, "-c", "."], stdout=subprocess.PIPE).stdout
            self.run(
                "import", "-q", "-c", f"ENV PATH={images.PATH}", "-", self.image, input=archive
            )

    def containers(self):
        return self.run("ps", "--all", "--quiet").split() if self.name == "podman" else []


def use_runtime(name, monkeypatch):
    # Not under pytest's own folders, whose paths are too long for Podman.
    folder = Path(tempfile.mkdtemp(prefix="jy-"))
    for variable, value in images.variables_for(name, folder).items():
        monkeypatch.setenv(variable, value)
    yield Runtime(name, folder)
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(params=["apptainer", "podman"])
def runtime(request, root, monkeypatch):
    for made in use_runtime(request.param, monkeypatch):
        made.build(root)
        yield made
        until(lambda made=made: not made.containers(), what="no container to be left")


@pytest.fixture
def podman(monkeypatch):
    yield from use_runtime("podman", monkeypatch)


def sleepers():
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if process.info["cmdline"] == ["sleep", SLEEP]
    ]


def test_a_command_has_its_workspace_variables_log_metrics_and_files(
    runtime, cluster, project, monkeypatch
):
    monkeypatch.setenv("TOKEN", "s3cr3t-t0ken")
    project.write({"in put,1.txt": "shipped\n"})
    cluster.worker(ONLY_ON_THE_NODE="yes")
    line = """cat /etc/image-name in*; echo "$ODD,$ONLY_ON_THE_NODE,$TOKEN"; echo loss 3 | cat >out
        cat out; python3 -c 'from tasks_pkg import current_job; current_job().log(acc=1)'"""
    options = {"env": {"ODD": "$(a) 'b'\nc"}, "secrets": "TOKEN", "metrics": {"loss": r"loss (\d)"}}
    job = cluster.pool.options(image=runtime.image, **options).run(line)
    job.result()
    assert job.logs() == "first\nshipped\n$(a) 'b'\nc,,***\nloss 3\n"
    assert (job.metric("loss").last, job.metric("acc").last, job.files()) == (3, 1, ["out"])
    assert f"the image {runtime.image}" in jobyard("show", job.id).stdout


def test_a_function_has_its_project_inputs_and_current_job(runtime, cluster, project, tmp_path):
    project.write({"helper.py": "VALUE = 7"})
    (data := tmp_path / "data.txt").write_text("outside")
    cluster.worker()

    def work():
        import sys

        sys.path.append(".")
        import helper

        from tasks_pkg import current_job

        current_job().log(loss=0.5)
        Path("saved").write_text("yes")
        current_job().save("saved")
        return Path("/etc/image-name").read_text(), helper.VALUE, data.read_text()

    job = cluster.pool.options(image=runtime.image, inputs=data).submit(work)
    assert job.result() == ("first\n", 7, "outside")
    assert (job.metric("loss").last, job.files()) == (0.5, ["saved"])
    with pytest.raises(JobFailed, match="ZeroDivisionError"):
        cluster.pool.options(image=runtime.image).submit(lambda: 1 / 0).result()


@pytest.mark.parametrize("command", [["python3", "saver.py"], "python3 saver.py; echo went on"])
def test_a_stop_lets_it_save_and_a_resume_gives_that_back(runtime, cluster, project, command):
    project.write({"saver.py": SAVER})
    cluster.worker()
    job = cluster.pool.options(image=runtime.image, grace=120).run(command)
    until(lambda: "ready" in job.logs())
    assert job.stop().wait(40)
    assert (job.status, job.files()) == (Status.STOPPED, ["checkpoint"])
    assert "went on" not in job.logs()
    job.resume().result()
    assert "resumed from first" in job.logs()


@pytest.mark.parametrize("ending", ["its own end", "a kill", "the worker's death"])
def test_no_process_and_no_container_is_left(runtime, cluster, gate, ending):
    worker = cluster.worker()
    line = f"trap '' TERM; sleep {SLEEP} & {gate.until_open}"
    job = cluster.pool.options(image=runtime.image, inputs=gate.folder).run(line)
    until(sleepers)
    if ending == "its own end":
        gate.open()
        job.result()
    elif ending == "a kill":
        assert job.stop(grace=0.2).wait(30)
    else:
        worker.send_signal(signal.SIGKILL)
        until(lambda: not sleepers())
        cluster.worker(JOBYARD_HOME=worker.home)
        until(lambda: not runtime.containers())
    assert (sleepers(), runtime.containers()) == ([], [])


def test_the_images_digest_is_in_the_cache_key(runtime, cluster, root, tmp_path):
    worker = cluster.worker()
    pool = cluster.pool.options(image=runtime.image, cache=True)
    first = pool.run("cat /etc/image-name")
    first.result()
    worker.terminate()
    worker.wait()
    assert pool.run("cat /etc/image-name").cached

    edited = shutil.copytree(root, tmp_path / "edited", copy_function=os.link)
    (edited / "etc/image-name").unlink()
    (edited / "etc/image-name").write_text("second\n")
    runtime.build(edited)
    cluster.worker()
    second = pool.run("cat /etc/image-name")
    second.result()
    assert second.logs() == "second\n"
    assert f"Against job {first.id}, image changed." in second.why()


def test_a_folder_is_an_image_too(runtime, cluster, root, tmp_path):
    folder = shutil.copytree(root, tmp_path / "root", symlinks=True, copy_function=os.link)
    cluster.worker()
    pool = cluster.pool.options(image=folder, cache=True)
    job = pool.run(["cat", "/etc/image-name"])
    job.result()
    assert job.logs() == "first\n"
    assert pool.run(["cat", "/etc/image-name"]).cached
    (folder / "etc/flag").touch()
    assert not pool.options(queue="unserved").run(["cat", "/etc/image-name"]).cached


def test_no_variable_is_on_a_command_line(runtime, cluster, monkeypatch):
    monkeypatch.setenv("CONTAINER_TOKEN", "s3cr3t-t0ken")
    worker = cluster.worker()
    pool = cluster.pool.options(image=runtime.image, secrets="CONTAINER_TOKEN")
    job = pool.run(f"echo $CONTAINER_TOKEN; sleep {SLEEP}")
    until(lambda: job.logs() == "***\n")
    family = psutil.Process(worker.pid).children(recursive=True)
    assert "s3cr3t" not in str([process.as_dict(["cmdline"]) for process in family])
    assert job.stop().wait(30)


def test_running_here_without_a_runtime_is_refused_with_the_cause(pool, root):
    done = jobyard("run", "--here", "--image", root, "--", "true", env={"PATH": "/nowhere"}, code=2)
    assert "this machine has no Apptainer or Podman" in done.stderr


@pytest.mark.parametrize("name", ["apptainer", "podman"])
@pytest.mark.long
def test_an_archive_is_fetched_once(podman, cluster, root, tmp_path, name):
    podman.build(root)
    podman.run("save", "-q", "-o", tmp_path / "image.tar", podman.image)
    podman.run("rmi", podman.image)
    cluster.worker(PATH=images.variables_for(name, tmp_path / "unused")["PATH"])
    pool = cluster.pool.options(image=f"docker-archive:{tmp_path}/image.tar")
    jobs = [pool.submit(lambda: open("/etc/image-name").read()) for _ in range(2)]  # noqa: SIM115
    assert [job.result() for job in jobs] == ["first\n"] * 2
    assert ["Fetching the image" in job.logs() for job in jobs] == [True, False]


def test_apptainer_gives_a_job_its_gpus(cluster, root, tmp_path):
    cluster.worker(JOBYARD_GPUS="3:8GB", **images.variables_for("apptainer", tmp_path))
    job = cluster.pool.options(image=root, gpus=1).run("echo GPU $CUDA_VISIBLE_DEVICES")
    job.result()
    assert job.logs().endswith("GPU 3\n")


def test_podman_asks_for_the_gpus_that_the_node_describes(podman, cluster, root, tmp_path):
    """The description is in the format of NVIDIA's toolkit, with a variable for a device."""
    (tmp_path / "cdi").mkdir()
    (tmp_path / "cdi/nvidia.yaml").write_text(
        "cdiVersion: 0.5.0\nkind: nvidia.com/gpu\n"
        "devices: [{name: all, containerEdits: {env: [HAS_GPUS=yes]}}]\n"
    )
    with open(os.environ["CONTAINERS_CONF"], "a") as file:
        print(f'cdi_spec_dirs = ["{tmp_path}/cdi"]', file=file)
    cluster.worker(JOBYARD_GPUS="3:8GB")
    job = cluster.pool.options(image=root, gpus=1).run("echo $HAS_GPUS $CUDA_VISIBLE_DEVICES")
    job.result()
    assert job.logs() == "yes 3\n"


def test_it_goes_only_to_a_node_that_can_run_it_and_why_says_so(cluster, root, tmp_path, capsys):
    cluster.worker(PATH="/nowhere")
    job = cluster.pool.options(image=root).run(["cat", "/etc/image-name"])
    assert "has Apptainer or Podman; jobs wait" in capsys.readouterr().err
    assert "none in 'default' has Apptainer or Podman" in job.why()
    only_podman = cluster.pool.options(image="localhost/test:1").run("true")
    able = cluster.worker(**images.variables_for("apptainer", tmp_path))
    job.result()
    assert job.worker == able.name
    assert "none in 'default' has Podman" in only_podman.why()


def test_an_image_that_the_node_lacks_fails_with_the_cause(cluster, tmp_path):
    cluster.worker(**images.variables_for("apptainer", tmp_path))
    with pytest.raises(JobFailed, match=r"The image /nowhere/a.sif does not exist there"):
        cluster.pool.options(image="/nowhere/a.sif").run("true").result()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"image": "missing.sif"}, "does not exist in"),
        ({"image": "--privileged"}, "names no image"),
        ({"image": "docker://ada:password@host/name"}, "with no login in it"),
        ({"image": "python:3.12", "environment": "mine"}, "Drop either image or environment"),
    ],
)
def test_a_wrong_image_is_refused(pool, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        pool.options(**options)
