"""Tools that run many commands on two slots, behind the same two methods.

`sweep(grid)` runs the project's train.py for every combination of the grid's values, and returns
the seconds that it took and each run's output. `no_ops(count)` runs `true` that many times, and
returns the seconds. Both raise an error if any command fails.
"""

import contextlib
import io
import itertools
import os
import shlex
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

from benchmarks.offline import is_offline
from benchmarks.stage import SLOTS, stage, timed
from tests.support.cluster import BIN
from tests.support.programs import program

SCRIPTS = Path(__file__).with_name("scripts")
TRAIN = ["python", "train.py"]
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def available(launchers, quick):
    """Return the launchers that can run here, and say why each of the others is left out."""
    found = []
    for launcher in launchers:
        if obstacle := launcher.obstacle(quick):
            print(f"{launcher.name} is left out: {obstacle}.")
        else:
            found.append(launcher)
    return found


@contextlib.contextmanager
def started(launcher):
    """Start a launcher in an empty project, with our `python` and with no thread counts set."""
    variables = {name: value for name, value in os.environ.items() if "_NUM_THREADS" not in name}
    variables["PATH"] = f"{BIN}{os.pathsep}{variables['PATH']}"
    with (
        mock.patch.dict(os.environ, variables, clear=True),
        stage() as cluster,
        contextlib.ExitStack() as stack,
    ):
        yield launcher(cluster, stack)


class Launcher:
    def __init__(self, cluster, stack):
        self.cluster = cluster

    @staticmethod
    def obstacle(quick):
        """Return the reason that this launcher cannot run here, if there is one."""

    def _run(self, command, stdin="", **variables):
        """Run a command to its end, and return the seconds that it took and its output."""
        env = self.cluster.env(**variables)
        seconds, done = timed(
            lambda: subprocess.run(command, input=stdin, env=env, capture_output=True, text=True)
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return seconds, done.stdout


class Jobyard(Launcher):
    """An idle pool with default settings, whose new worker has learnt no imports."""

    name = "Jobyard"

    def __init__(self, cluster, stack):
        super().__init__(cluster, stack)
        self._numbers = itertools.count()
        cluster.worker(slots=SLOTS)
        cluster.monitor()

    def sweep(self, grid, flags=(), cached=False):
        """Time the whole command, and check whether the jobs came from the cache."""
        command = ["jobyard", "sweep", "--wait", *flags, *_axes(grid), "--", *TRAIN]
        seconds, batch_id = self._run(command)
        batch = self.cluster.pool.get_batch(batch_id.strip())
        assert all(job.cached == cached for job in batch)
        return seconds, [job.logs() for job in batch]

    def no_ops(self, count):
        numbers = list(itertools.islice(self._numbers, count))

        def run():
            batch = self.cluster.pool.sweep(["true"], number=numbers)
            batch.wait(progress=False)
            return batch

        seconds, batch = timed(run)
        assert batch.counts()["completed"] == count
        return seconds


class DynamoJobyard(Jobyard):
    """Also preloads what PyTorch imports for its first optimizer, as the manual advises."""

    name = "Jobyard, with torch._dynamo"

    def sweep(self, grid):
        return super().sweep(grid, ["--preload", "torch._dynamo"])


class Xargs(Launcher):
    """A shell loop that is tuned to give each run one thread."""

    name = "xargs"
    is_tuned = True

    def sweep(self, grid):
        commands = _training_commands(grid)
        lines = [f"{shlex.join(command)} > {run}.out" for run, command in enumerate(commands)]
        variables = ONE_THREAD if self.is_tuned else {}
        seconds, _ = self._run(self._shell_runner(), "\n".join(lines), **variables)
        return seconds, [Path(f"{run}.out").read_text() for run in range(len(commands))]

    def no_ops(self, count):
        return self._run(["xargs", f"-P{SLOTS}", "-n1", "true"], "0\n" * count)[0]

    def _shell_runner(self):
        """Return the command that runs each line of its input in a shell."""
        return ["xargs", f"-P{SLOTS}", "-d", "\n", "-n1", "sh", "-c"]


class UntunedXargs(Xargs):
    """Each run starts a thread for every core."""

    name = "xargs, untuned"
    is_tuned = False


class Parallel(Xargs):
    name = "GNU parallel"

    def __init__(self, cluster, stack):
        super().__init__(cluster, stack)
        path = program("parallel")
        self._command = [path.with_name("perl"), path, "--plain", f"-j{SLOTS}"]
        stack.enter_context(mock.patch.dict(os.environ, PARALLEL_HOME=str(cluster.folder)))

    @staticmethod
    def obstacle(quick):
        return "a quick run does not fetch it" if quick else None

    def no_ops(self, count):
        return self._run([*self._command, "true"], "0\n" * count)[0]

    def _shell_runner(self):
        return self._command


class HydraJoblib(Launcher):
    """Two processes take all the runs between them, and joblib shares out the cores."""

    name = "Hydra with joblib"

    @staticmethod
    def obstacle(quick):
        return None if find_spec("hydra_plugins.hydra_joblib_launcher") else "it is not installed"

    def sweep(self, grid):
        shutil.copy(SCRIPTS / "hydra_app.py", ".")
        command = ["python", "hydra_app.py", "--multirun", *(f"+{axis}" for axis in _axes(grid))]
        command += ["hydra/launcher=joblib", f"hydra.launcher.n_jobs={SLOTS}"]
        command += ["hydra.sweep.dir=runs", "hydra.job.chdir=true"]
        seconds, _ = self._run(command)
        runs = range(len(_training_commands(grid)))
        return seconds, [Path(f"runs/{run}/output").read_text() for run in runs]


class HyperQueue(Launcher):
    """A server with no journal and a worker, both in this process. It gives a task one thread."""

    name = "HyperQueue"

    def __init__(self, cluster, stack):
        assert is_offline(), "HyperQueue listens on all addresses"
        from hyperqueue import Job, LocalCluster
        from hyperqueue.cluster import WorkerConfig

        super().__init__(cluster, stack)
        stack.enter_context(mock.patch.dict(os.environ, cluster.env(), clear=True))
        with _stdout_discarded():
            local = LocalCluster(f"{cluster.folder}/hyperqueue", WorkerConfig(cores=SLOTS))
        self._client, self._new_job = stack.enter_context(local).client(), Job
        self.no_ops(1)  # The worker has then connected.

    @staticmethod
    def obstacle(quick):
        if not find_spec("hyperqueue"):
            return "it is not installed"
        return None if is_offline() else "no network namespace could be made"

    def sweep(self, grid):
        job = self._new_job()
        return self._run_job(job, [job.program(command) for command in _training_commands(grid)])

    def no_ops(self, count):
        job = self._new_job()
        return self._run_job(job, [job.program(["true"]) for _ in range(count)])[0]

    def no_op_functions(self, count):
        """Return the seconds for that many calls. They print, as a task can return no value."""
        job = self._new_job()
        tasks = [job.function(print, args=(x,)) for x in range(count)]
        seconds, outputs = self._run_job(job, tasks)
        assert list(map(int, outputs)) == list(range(count))
        return seconds

    def _run_job(self, job, tasks):
        """Return the seconds from submission to the end of the tasks, and their outputs.

        The client polls only once a second, so a last task reads the clock in its place.
        """
        clock = job.program(["date", "+%s.%N"], deps=tasks)
        began = time.time()
        with contextlib.redirect_stderr(io.StringIO()):  # It draws a progress bar.
            self._client.wait_for_jobs([self._client.submit(job)])
        *outputs, ended = (Path(f"{task.task_id}.stdout").read_text() for task in [*tasks, clock])
        return float(ended) - began, outputs


def _axes(grid):
    return [f"{name}={','.join(values)}" for name, values in grid.items()]


def _training_commands(grid):
    axes = [[f"--{name}={value}" for value in values] for name, values in grid.items()]
    return [[*TRAIN, *flags] for flags in itertools.product(*axes)]


@contextlib.contextmanager
def _stdout_discarded():
    """Discard what is written to the standard output, even by compiled code."""
    sys.stdout.flush()
    with open(os.dup(1), "w") as original, open(os.devnull, "w") as null:
        os.dup2(null.fileno(), 1)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 1)
