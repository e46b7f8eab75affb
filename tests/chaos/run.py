"""Submits, stops and resets jobs while everything is killed and frozen, and then audits them.

The seed fixes the choice of faults and of jobs. Timing is the machine's, so no two runs are alike.
"""

import argparse
import contextlib
import hashlib
import os
import random
import signal
import sys
import time
from collections import Counter, defaultdict

import psutil

from tasks_pkg import Cause, PoolUnreachable
from tests.chaos.client import count_accepted
from tests.chaos.consumers import NAME, Consumers
from tests.chaos.jobs import identity_of
from tests.chaos.messy_faults import MESSY_FAULTS, PARENT, MessyFaults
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
    *MESSY_FAULTS,
]
SLOTS_OF_BOB = 2


class Chaos:
    def __init__(self, cluster, seed, jobs):
        self.cluster, self.pool, self.total = cluster, cluster.pool, jobs
        self.choose = random.Random(seed)
        self.ledger, self.accepted = cluster.folder / "ledger", cluster.folder / "accepted"
        self.project = cluster.folder / "project"
        self.project.mkdir()
        self.ledger.touch(), self.accepted.touch()
        self.pool.set_sharing(min_run_time=0.1)
        self.pool.set_quota("bob", slots=SLOTS_OF_BOB)
        self.messy = MessyFaults(self)
        self.workers = [self.messy.new_worker() for _ in range(3)]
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
        return self.cluster.spawn(
            command, "client", self.project, PYTHONPATH=REPOSITORY, JOBYARD_URL=self.messy.proxy.url
        )

    def kill_worker(self, signum=signal.SIGKILL):
        worker = self.choose.choice(self.workers)
        self.thaw(worker)
        worker.send_signal(signum)
        self.workers[self.workers.index(worker)] = self.messy.new_worker()

    def stop_worker(self):
        self.kill_worker(signal.SIGTERM)

    def freeze_worker(self):
        """The busiest one, until its job runs elsewhere: the worst moment for it to come back."""
        busy = {worker.name: len(worker.jobs) for worker in self.pool.list_workers()}
        worker = max(
            self.workers, key=lambda worker: (worker not in self.frozen, busy.get(worker.name, 0))
        )
        worker.send_signal(signal.SIGSTOP)
        self.frozen[worker] = time.monotonic() + self.cluster.lease * self.choose.choice(
            [0.5, 4, 4, 4]
        )

    def thaw_those_due(self):
        running = [job.attempts for job in self.pool.list_jobs(status="running")]
        overtaken = {
            attempts[-2].worker
            for attempts in running
            if attempts[1:] and attempts[-2].cause is Cause.LOST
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
        if jobs := [
            job for job in self.pool.list_jobs(status=status, limit=10) if job.name != PARENT
        ]:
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
        while (
            plan
            or self.frozen
            or self.consumers.frozen
            or self.messy.lasting
            or self.client.poll() is None
        ):
            if plan and count_accepted(self.accepted) >= self.total * (faults - len(plan) + 1) / (
                faults + 1
            ):
                self.done[plan[-1]] += 1
                fault = plan.pop()
                print(f"{count_accepted(self.accepted):,} jobs: {fault}", flush=True)
                getattr(self.messy if fault in MESSY_FAULTS else self, fault)()
            self.messy.end_those_due()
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
        faults = []
        for job in jobs.values():
            try:
                self.audit_job(job, events)
            except AssertionError as error:
                faults.append(str(error))
        assert not faults, "\n".join(
            [f"{len(faults)} of {len(jobs)} jobs are wrong:", *faults[:20]]
        )
        self.audit_quota([job._state() for job in jobs.values() if job.owner == "bob"])
        causes = Counter(str(attempt.cause) for job in jobs.values() for attempt in job.attempts)
        statuses = Counter(str(job.status) for job in jobs.values())
        return {
            "records": records,
            "jobs": dict(statuses),
            "attempts": dict(causes),
            "node faults": sum(
                attempt.node_fault for job in jobs.values() for attempt in job.attempts
            ),
            "done": dict(self.done),
        }

    def audit_job(self, job, events):
        state = job._state()
        last = len(state.attempts)
        assert state.preemptible or not any(attempt.preemption for attempt in state.attempts), state
        if state.after and state.attempts:
            parent = self.pool.get_job(state.after[0].id)._state()
            assert parent.attempts[-1].ended <= state.attempts[0].started, f"{job.id} ran early"
        if state.cause is Cause.DEPENDENCY:
            assert self.pool.get_job(state.after[0].id).status == "failed", state
            return
        assert (state.status == "stopped") == (job.id in self.stopped), f"{state} against its stop"
        if state.status == "stopped":
            assert last == self.stopped[job.id], f"{job.id} ran after its stop"
        elif state.status == "failed":
            # It must have raised its own error, or have been on three workers as they died.
            is_own_error = "fail" in events[job.id, last]
            deaths = sum(
                attempt.cause is Cause.LOST and not attempt.reported for attempt in state.attempts
            )
            has_died = deaths >= 3 and state.cause is Cause.LOST
            assert is_own_error or has_died, f"{state} failed for a node's fault"
        else:
            assert events[job.id, last] == ["start", "end"], f"{job.id} completed without ending"
            # A file that stayed on its node went with that node's disk. Its digest tells as much.
            content = job._files()["signature"].content
            assert content.digest == hashlib.sha256(b"%d" % last).hexdigest(), state
            signed = last
            if not content.node_local_reason:
                signed = int(job.download("signature", self.cluster.folder).read_text())
            wrote = (job.result(), signed, job.metric("attempt").last)
            assert wrote == (last,) * 3, f"{job.id} has the outcome of another attempt: {wrote}"

    def audit_quota(self, states):
        attempts = [
            attempt for state in states if not state.preemptible for attempt in state.attempts
        ]
        for attempt in attempts:
            beside = [other for other in attempts if other.started <= attempt.started < other.ended]
            assert len(beside) <= SLOTS_OF_BOB, f"bob went beyond the quota: {beside}"

    def audit_processes(self):
        of_jobs = {line.split()[3] for line in self.ledger.read_text().splitlines()}

        def is_stray(process):
            with contextlib.suppress(psutil.NoSuchProcess, OSError):
                is_of_job = identity_of(process.pid) in of_jobs or process.name() == "sleep"
                return is_of_job and is_alive(process.pid)
            return False

        def strays():
            return list(filter(is_stray, marked_processes(str(self.cluster.folder))))

        with contextlib.suppress(AssertionError):
            until(lambda: not strays())
        assert strays() == [], f"processes of jobs are left: {strays()}"


def run(seed, jobs, faults):
    with (
        contextlib.closing(Cluster(lease=2, period=0.1)) as cluster,
        contextlib.chdir(cluster.folder),
    ):
        chaos = Chaos(cluster, seed, jobs)
        with contextlib.closing(chaos.messy.proxy):
            return _run(chaos, faults)


def _run(chaos, faults):
    chaos.storm(faults)
    with contextlib.chdir(chaos.project):
        check_late_report_is_refused(chaos.cluster, chaos.ledger)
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
