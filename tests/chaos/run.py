"""Submits, stops and resets jobs while everything is killed and frozen, and then audits them.

The seed fixes the choice of faults and of jobs. Timing is the machine's, so no two runs are alike.
"""

import argparse
import contextlib
import os
import random
import signal
import sys
import time
from collections import Counter, defaultdict

import psutil

from tasks_pkg import Cause, PoolUnreachable
from tests.chaos.consumers import NAME, Consumers
from tests.chaos.takeover import check_late_report_is_refused
from tests.support.cluster import REPOSITORY, Cluster, is_alive, marked_processes
from tests.support.inside import until

FAULTS = [
    "kill_worker",
    "freeze_worker",
    "kill_server",
    "kill_client",
    "kill_monitor",
    "stop_worker",
    "kill_consumer",
    "freeze_consumer",
    "add_consumer",
]


class Chaos:
    def __init__(self, cluster, seed, jobs):
        self.cluster, self.pool, self.total = cluster, cluster.pool, jobs
        self.choose = random.Random(seed)
        self.ledger, self.accepted = cluster.folder / "ledger", cluster.folder / "accepted"
        self.project = cluster.folder / "project"
        self.project.mkdir()
        self.ledger.touch(), self.accepted.touch()
        self.workers = [cluster.worker(slots=3, wait=False) for _ in range(3)]
        self.monitors = [cluster.monitor(wait=False) for _ in range(2)]
        self.client = self.new_client()
        self.consumers = Consumers(cluster, self.choose)
        self.frozen = {}
        self.stopped = {}
        """The jobs whose stop took hold, each with its count of attempts at that moment."""
        self.done = Counter()

    def new_client(self):
        args = [self.choose.random(), self.ledger, self.accepted, self.total]
        command = [sys.executable, "-m", "tests.chaos.client", *args]
        return self.cluster.spawn(command, "client", self.project, PYTHONPATH=REPOSITORY)

    def kill_worker(self, signum=signal.SIGKILL):
        worker = self.choose.choice(self.workers)
        self.thaw(worker)
        worker.send_signal(signum)
        self.workers[self.workers.index(worker)] = self.cluster.worker(slots=3, wait=False)

    def stop_worker(self):
        self.kill_worker(signal.SIGTERM)

    def freeze_worker(self):
        """The busiest one, until its job runs elsewhere: the worst moment for it to come back."""
        busy = {each.name: len(each.jobs) for each in self.pool.list_workers()}
        worker = max(
            self.workers, key=lambda each: (each not in self.frozen, busy.get(each.name, 0))
        )
        worker.send_signal(signal.SIGSTOP)
        self.frozen[worker] = time.monotonic() + self.cluster.lease * self.choose.choice(
            [0.5, 4, 4, 4]
        )

    def thaw_those_due(self):
        running = [job.attempts for job in self.pool.list_jobs(status="running")]
        overtaken = {
            each[-2].worker for each in running if each[1:] and each[-2].cause is Cause.LOST
        }
        for worker, latest in list(self.frozen.items()):
            if worker.name in overtaken or latest < time.monotonic():
                self.thaw(worker)

    def thaw(self, worker):
        worker.send_signal(signal.SIGCONT)
        self.frozen.pop(worker, None)

    def kill_server(self):
        self.cluster.kill_server()
        time.sleep(self.cluster.lease * self.choose.choice([0, 0, 0.3, 1.5]))
        self.cluster.start_server()

    def kill_client(self):
        self.client.kill()
        self.client.wait()
        self.client = self.new_client()

    def kill_monitor(self):
        self.monitors.pop(self.choose.randrange(2)).kill()
        self.monitors.append(self.cluster.monitor(wait=False))

    def kill_consumer(self):
        self.consumers.signal_one(signal.SIGKILL)

    def freeze_consumer(self):
        self.consumers.signal_one(signal.SIGSTOP)

    def add_consumer(self):
        self.consumers.add()

    def steer(self):
        status = self.choose.choice(["running", "running", "queued", "completed"])
        if jobs := self.pool.list_jobs(status=status, limit=20):
            job, action = self.choose.choice(jobs), self.choose.choice(["stop", "reset"])
            self.done[action] += 1
            if action == "reset":
                job.reset().launch()
            elif (state := job.stop()._state()).status in ("stopping", "stopped"):
                self.stopped[job.id] = len(state.attempts)

    def ids(self):
        return self.accepted.read_text().split()

    def storm(self, faults):
        """Each kind of fault takes its turn, spread evenly over the submissions."""
        plan = [FAULTS[at % len(FAULTS)] for at in range(faults)]
        self.choose.shuffle(plan)
        while plan or self.frozen or self.consumers.frozen or self.client.poll() is None:
            if plan and len(self.ids()) >= self.total * (faults - len(plan) + 1) / (faults + 1):
                self.done[plan[-1]] += 1
                getattr(self, plan.pop())()
            with contextlib.suppress(PoolUnreachable):
                self.steer()
                self.thaw_those_due()
                self.consumers.tend()
            assert self.client.poll() in (None, 0), self.client.log.read_text()
            time.sleep(0.2)

    def audit(self):
        records = self.consumers.audit()
        waiting = ["created", "queued", "running", "stopping"]
        until(lambda: not self.pool.list_jobs(status=waiting, limit=1), 100, "every job to end")
        self.audit_processes()
        self.cluster.check()
        events = defaultdict(list)
        for line in self.ledger.read_text().splitlines():
            job, attempt, event, _ = line.split()
            events[job, int(attempt)].append(event)

        jobs = {job.id: job for job in self.pool.list_jobs() if job.name != NAME}
        assert len(self.ids()) >= self.total
        assert set(self.ids()) <= set(jobs), "an accepted job was lost"
        for (job, number), seen in events.items():
            assert seen.count("start") == 1, f"attempt {number} of {job} ran twice"
            assert number <= len(jobs[job].attempts), f"{job} ran without a claim"
        for job in jobs.values():
            self.audit_job(job, events)
        causes = Counter(str(each.cause) for job in jobs.values() for each in job.attempts)
        statuses = Counter(str(job.status) for job in jobs.values())
        return {
            "records": records,
            "jobs": dict(statuses),
            "attempts": dict(causes),
            "done": dict(self.done),
        }

    def audit_job(self, job, events):
        state = job._state()
        last = len(state.attempts)
        assert (state.status == "stopped") == (job.id in self.stopped), f"{state} against its stop"
        if state.status == "stopped":
            assert last == self.stopped[job.id], f"{job.id} ran after its stop"
        elif state.status == "failed":
            lost = [each.cause for each in state.attempts].count(Cause.LOST)
            assert "fail" in events[job.id, last] or lost >= 3, f"{state} failed for no reason"
        else:
            assert events[job.id, last] == ["start", "end"], f"{job.id} completed without ending"
            signed = job.download("signature", self.cluster.folder).read_text()
            wrote = (job.result(), int(signed), job.metric("attempt").last)
            assert wrote == (last,) * 3, f"{job.id} has the outcome of another attempt: {wrote}"

    def audit_processes(self):
        pids = {int(line.split()[3]) for line in self.ledger.read_text().splitlines()}

        def strays():
            ours = marked_processes(str(self.cluster.folder))
            with contextlib.suppress(psutil.NoSuchProcess):
                of_jobs = [each.pid for each in ours if each.pid in pids or each.name() == "sleep"]
                services = {
                    each.pid for each in [*self.workers, *self.monitors, self.cluster.server]
                }
                # An id may have been used again, by a service or by a worker's fork server.
                return [
                    pid
                    for pid in of_jobs
                    if is_alive(pid) and not {pid, psutil.Process(pid).ppid()} & services
                ]
            return ["unknown"]

        until(lambda: not strays(), what="the jobs' processes to be gone")


def run(seed, jobs, faults):
    with (
        contextlib.closing(Cluster(lease=2, period=0.1)) as cluster,
        contextlib.chdir(cluster.folder),
    ):
        chaos = Chaos(cluster, seed, jobs)
        chaos.storm(faults)
        with contextlib.chdir(chaos.project):
            check_late_report_is_refused(cluster, chaos.ledger)
        return chaos.audit()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--jobs", type=int, required=True)
    parser.add_argument("--faults", type=int, required=True)
    args = parser.parse_args()
    print(f"Seed {args.seed}", flush=True)
    os.environ["JOBYARD_HOME"] = os.devnull
    print(run(args.seed, args.jobs, args.faults))
