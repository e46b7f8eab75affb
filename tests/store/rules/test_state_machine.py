"""Random transitions on the real Lua, against a model small enough to be plainly right."""

import json
from dataclasses import dataclass, field

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tasks_pkg import Cause, JobNotFound, WrongState
from tasks_pkg.curves.collector import Curves
from tasks_pkg.model.options import Options
from tasks_pkg.model.record import JobFile
from tasks_pkg.model.spec import Command, Origin, Spec
from tasks_pkg.store import keys
from tasks_pkg.store.attempts.writer import LogText, Outcome, OutputDelta, Superseded
from tasks_pkg.store.jobs.control import NewJob
from tests.support.store.played import broker_list

BROKER_LIST = broker_list("default")
ACTIVE = ("running", "stopping")


@dataclass
class Model:
    id: str
    status: str
    retries: int
    token: str | None = None
    backing_off: bool = False
    errors: int = 0
    lost_count: int = 0
    causes: list = field(default_factory=list)
    files: set = field(default_factory=set)

    def end(self, cause):
        self.token = None
        self.causes.append("stopped" if self.status == "stopping" else cause)
        self.errors += cause in ("exception", "not_started")
        self.lost_count += cause == "lost"
        if self.status == "stopping":
            self.status = "stopped"
        elif cause in ("completed", "timeout"):
            self.status = "completed" if cause == "completed" else "failed"
        elif cause in ("shutdown", "lost"):
            self.status = "queued" if self.lost_count < 3 else "failed"
        else:
            self.backing_off = self.errors <= self.retries
            self.status = "queued" if self.backing_off else "failed"

    def restart(self, status):
        self.status, self.token, self.backing_off, self.errors, self.lost_count = (
            status,
            None,
            False,
            0,
            0,
        )


def machine(played):
    store, client = played.store, played.redis
    some = st.integers(0, 50)

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            client.flushall()
            self.jobs, self.writers, self.tickets = [], [], []

        def pick(self, index):
            return self.jobs[index % len(self.jobs)]

        def owner(self, writer):
            return next((job for job in self.jobs if job.token == writer.token), None)

        def attempt_to(self, allowed, job, action):
            if job.status != "deleted" and allowed:
                action(job.id)
                return True
            with pytest.raises(JobNotFound if job.status == "deleted" else WrongState):
                action(job.id)
            return False

        @initialize(retries=st.integers(0, 2))
        def first(self, retries):
            self.submit(retries, draft=False)

        @precondition(lambda self: sum(job.status != "deleted" for job in self.jobs) < 3)
        @rule(retries=st.integers(0, 2), draft=st.booleans())
        def submit(self, retries, draft):
            options = Options(retries=retries, draft=draft, tags=("a",))
            [job] = store.jobs.submit(
                [NewJob(Spec(Command("true"), Origin("/p", "python"), options))], "me"
            )
            self.jobs.append(Model(job, "created" if draft else "queued", retries))

        @rule(
            index=some,
            action=st.sampled_from(["launch", "resume"] * 3 + ["stop", "stop", "reset", "delete"]),
        )
        def steer(self, index, action):
            job = self.pick(index)
            if action == "launch":
                if self.attempt_to(job.status == "created", job, played.launch):
                    job.status = "queued"
            elif action == "resume":
                allowed = job.status in ("queued", "running", "stopped", "failed")
                if self.attempt_to(allowed, job, played.resume) and job.status in (
                    "stopped",
                    "failed",
                ):
                    job.restart("queued")
            elif action == "stop":
                self.attempt_to(True, job, played.stop)
                after = {"created": "stopped", "queued": "stopped", "running": "stopping"}
                job.status, job.backing_off = after.get(job.status, job.status), False
            elif action == "reset":
                if self.attempt_to(True, job, played.reset):
                    if job.status in ACTIVE:
                        job.causes.append("reset")
                    job.restart("created")
                    job.files = set()
            elif self.attempt_to(job.status not in ACTIVE, job, played.delete):
                job.status = "deleted"

        @precondition(lambda self: client.llen(BROKER_LIST))
        @rule(fate=st.sampled_from(["claim"] * 4 + ["lose"]))
        def pop(self, fate):
            ticket = json.loads(client.rpop(BROKER_LIST))["headers"]["id"]
            self.tickets.append(ticket)
            if fate == "claim":
                self.claim(len(self.tickets) - 1)

        @precondition(lambda self: self.tickets)
        @rule(index=some)
        def claim(self, index):
            """Any ticket ever seen, and twice, as after a lost reply."""
            ticket = self.tickets[index % len(self.tickets)]
            job = next(job for job in self.jobs if ticket.startswith(job.id))
            waiting = [
                json.loads(message)["headers"]["id"]
                for message in client.lrange(BROKER_LIST, 0, -1)
            ]
            issued = [ticket for ticket in self.tickets + waiting if ticket.startswith(job.id)]
            newest = max(issued, key=lambda ticket: int(ticket[13:] or 1))
            valid = job.status == "queued" and not job.backing_off and ticket == newest
            writer = store.attempt(job.id)
            assert [bool(writer.claim(ticket, "w", "w", 600)) for _ in range(2)] == [valid] * 2
            if valid:
                if job.causes[-1:] == ["exception"]:
                    job.files = set()
                job.status, job.token = "running", writer.token
                self.writers.insert(0, writer)

        @precondition(lambda self: self.writers)
        @rule(index=st.integers(0, 2), name=st.sampled_from("ab"))
        def write(self, index, name):
            writer, curves = self.writers[index % len(self.writers)], Curves({}, None)
            curves.log(0, {name: 1})
            for write in (
                lambda: writer.append_output(
                    OutputDelta(LogText(0, b"text", b""), 0, curves.take())
                ),
                lambda: writer.write_files({name: JobFile(link="x")}),
            ):
                if job := self.owner(writer):
                    write()
                    job.files.add(name)
                else:
                    with pytest.raises(Superseded):
                        write()

        @precondition(lambda self: self.writers)
        @rule(
            index=st.integers(0, 2),
            cause=st.sampled_from(["completed", "exception", "not_started", "shutdown", "timeout"]),
        )
        def finish(self, index, cause):
            writer = self.writers[index % len(self.writers)]
            outcome = Outcome(Cause(cause), "detail", "1" if cause == "completed" else None)
            if job := self.owner(writer):
                job.end(cause)
                writer.has_reported = True
            gone = any(job.id == writer.job and job.status == "deleted" for job in self.jobs)
            if hasattr(writer, "has_reported") and not gone:
                writer.finish(outcome)
                writer.finish(outcome)
            else:
                with pytest.raises(Superseded):
                    writer.finish(outcome)

        @precondition(lambda self: any(job.token for job in self.jobs))
        @rule(index=some)
        def lose_lease(self, index):
            active = [job for job in self.jobs if job.token]
            job = active[index % len(active)]
            store.maintenance.begin_round(0, after_outage=False)
            client.zadd(keys.leases(), {job.id: 1})
            job.end("lost")
            assert store.maintenance.reap_leases() == {job.id: job.status}

        @rule()
        def let_time_pass(self):
            for job in self.jobs:
                client.zadd(keys.wait_list("backoff"), {job.id: 1}, xx=True)
                job.backing_off = False
            store.maintenance.release_held()
            store.maintenance.resend_tickets(claim_within=0)
            if not client.llen(BROKER_LIST):
                assert not any(job.status == "queued" for job in self.jobs)

        @invariant()
        def agrees(self):
            played.check()
            alive = [job for job in self.jobs if job.status != "deleted"]
            states = [record.state for record in store.records.all()][::-1]
            assert [(state.id, state.status) for state in states] == [
                (job.id, job.status) for job in alive
            ]
            for state, job in zip(states, alive, strict=True):
                assert [attempt.cause for attempt in state.attempts if attempt.cause] == job.causes
                assert set(store.outputs.files(state.output)) == job.files

    return Machine


def test_the_scripts_agree_with_the_model_after_every_step(played, request):
    """Each run explores new sequences, and a failure is shrunk to a short one."""
    chosen = settings(
        max_examples=60 if request.node.get_closest_marker("real_server") else 5,
        stateful_step_count=50,
        derandomize=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(machine(played), settings=chosen)
