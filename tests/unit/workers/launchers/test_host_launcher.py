"""The host's launcher chooses a job's Python and variables, and runs it without any server."""

import contextlib
import dataclasses
import os
import signal
import sys
from types import SimpleNamespace

import pytest

from tasks_pkg.model.environment import Source
from tasks_pkg.model.options import Options
from tasks_pkg.model.places.address import Address
from tasks_pkg.model.spec import Command, Origin, Spec
from tasks_pkg.runtime.process_tree import processes
from tasks_pkg.settings import Settings
from workers.environments.folders import BuiltFolders
from workers.launchers.host import preloads, variables
from workers.launchers.host.launch_plan import plan_launch
from workers.launchers.host.launcher import HostLauncher
from workers.launchers.launcher import LaunchRequest, Provided
from workers.workspace.workspace import Workspace


@pytest.fixture
def request_for(project, tmp_path):
    def make(*argv, env=None, interpreter=sys.executable, **variables):
        root = project.root
        origin = Origin(str(root), interpreter, paths=(".",))
        spec = Spec(Command(argv), origin, Options(env=env or {}))
        record = SimpleNamespace(
            spec=spec, state=SimpleNamespace(id="id", attempts=[None], owner="ada")
        )
        workspace = Workspace(tmp_path, None, root, root, root, {}, None)
        request = LaunchRequest(
            record,
            workspace,
            Provided(Source.SUBMITTER, interpreter),
            {},
            {},
            {},
            "socket",
            lambda _: None,
        )
        return dataclasses.replace(request, **variables)

    return make


@pytest.fixture
def launcher(monkeypatch):
    # The test's own process must not go on adopting the orphans of later tests.
    monkeypatch.setattr(processes, "adopt_orphans", lambda: None)
    with contextlib.closing(
        HostLauncher(Settings(), BuiltFolders(Settings()), slots=1, memory=0)
    ) as made:
        yield made


@contextlib.contextmanager
def started(launcher, request):
    """Yield a running job and its output."""
    reader, writer = os.pipe()
    with open(reader) as output, launcher.open(request, lambda: False, print) as process:
        with open(os.devnull) as stdin, open(writer, "w") as stdout:
            process.start([stdin.fileno(), stdout.fileno(), stdout.fileno()])
        yield process, output


def variables_of(request, inherited=None):
    return plan_launch(request, inherited or {}).env


def test_the_submitters_python_comes_first_on_the_path_and_the_workers_last(request_for):
    variables = variables_of(request_for("true", interpreter="/bin/sh"), {"PATH": "/inherited"})
    assert variables["PATH"] == f"/bin:/inherited:{os.path.dirname(sys.executable)}"


def test_a_jobs_env_overrides_the_default_variables(request_for):
    request = request_for("true", env={"THREADS": "7"}, default_variables={"THREADS": "1"})
    assert variables_of(request)["THREADS"] == "7"


def test_a_jobs_env_cannot_override_its_gpus(request_for):
    request = request_for("true", env={"MASK": "7"}, gpu_variables={"MASK": "1"})
    assert variables_of(request)["MASK"] == "1"


def test_the_project_comes_before_an_inherited_python_path(request_for, project):
    variables = variables_of(request_for("true"), {"PYTHONPATH": "/inherited"})
    assert variables["PYTHONPATH"].split(":")[1:] == [str(project.root), "/inherited"]


def test_an_address_with_a_password_is_not_inherited():
    settings = Settings(url=Address.parse("redis://:secret@localhost"))
    assert "JOBYARD_URL" not in variables.inherited_variables(settings)


def test_a_job_is_started_and_waited_for(launcher, request_for):
    with started(launcher, request_for("sh", "-c", "echo $JOBYARD_JOB_ID; exit 3")) as job:
        process, output = job
        assert (process.wait().code, output.read()) == (3, "id\n")


@pytest.mark.parametrize(
    ("method", "signum"), [("terminate", signal.SIGTERM), ("kill", signal.SIGKILL)]
)
def test_a_job_can_be_signalled(launcher, request_for, method, signum):
    with started(launcher, request_for("sh", "-c", "echo; exec sleep 300")) as (process, output):
        output.readline()
        getattr(process, method)()
        assert process.wait().code == -signum


def test_a_jobs_processes_are_listed_for_measuring(launcher, request_for):
    with started(launcher, request_for("sh", "-c", "echo $$; exec sleep 300")) as (process, output):
        pid = int(output.readline())
        listed = process.pids(processes.children_by_parent())
        process.kill()
        process.wait()
    assert listed == [pid]


def test_only_the_least_recently_used_profile_is_forgotten(request_for, monkeypatch):
    monkeypatch.setattr(preloads, "_MAX_PROFILES", 2)
    learnt = preloads.Preloads(fork_servers=None, home=None)
    specs = [request_for(title).record.spec for title in "abc"]
    for spec in specs:
        learnt.learn(spec, ["numpy"], None)
    assert [set(learnt.profile(spec).imports) for spec in specs] == [set(), {"numpy"}, {"numpy"}]
