"""Prints, as JSON, the public surface of the version that runs it.

It needs a pool whose worker has a GPU and a file store, both of which may be merely declared.
"""

import contextlib
import enum
import inspect
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import typer

import tasks_pkg
from tasks_pkg import InvalidInput, Point, Pool, current_job

COMMAND = str(Path(sys.executable).with_name("jobyard"))

OPTIONS = {
    "queue": ["gpu"],
    "priority": ["high", "normal", "low"],
    "name": ["first"],
    "project": ["vision"],
    "tags": [["best"]],
    "env": [{"SEED": "1"}],
    "inputs": [["data"]],
    "in_place": [True],
    "metrics": [{"acc": r"acc (\S+)"}],
    "flags": [False],
    "draft": [True],
    "timeout": [90, "1h 30m"],
    "grace": [0, "90s"],
    "retries": [2],
    "cpus": [0.5, 4],
    "memory": ["2GB", "512 MiB", "auto"],
    "gpus": [2],
    "gpu_memory": ["2G", "auto"],
    "device": [1, "cuda:1", "cpu"],
    "preload": [["json"], False],
    "configs": [{"model": {"depth": 3}, "train.yaml": "lr: 0.1"}],
    "cache": [True, False, "refresh"],
    "version": ["3"],
    "cache_key": [dict],
    "after": [[]],
    "always": [True],
    "max_parallel": [2],
    "shuffle": [1],
    "callbacks": [[print]],
}
SETTINGS = "URL REDIS_FILES_LIMIT CODE_CACHE_LIMIT LEASE MONITOR_PERIOD OUTSIDE_SIGNALS QUEUE_ORDER"
SETTINGS += " CPUS MEMORY GPUS MAX_WAITING"
JOB_VARIABLES = "JOB_ID ATTEMPT PARAMS COMMIT CONFIGS AFTER URL"
PROTOCOLS = {"__iter__", "__len__", "__getitem__", "__enter__", "__exit__"}

# These have no underscore, but only Jobyard uses them, and neither the manual nor JSON shows them.
INTERNAL = {
    "Job": {"kind"},
    "Batch": {"kind"},
    "Shards": {"kind"},
    "Point": {"over"},
    "attempt": {"token", "output", "holding"},
    "worker": {"view", "reading", "usage", "holdings"},
}


def describe_signature(function):
    """Describe a signature so that a new optional parameter at its end is only an addition."""
    parameters, required = {}, []
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name.startswith("_"):
            continue
        words = [parameter.kind.description]
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            words.append(f"position {position}")
        if parameter.default is not parameter.empty:
            words.append(f"default {parameter.default!r}")
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            required.append(parameter.name)
        parameters[parameter.name] = ", ".join(words)
    return parameters | {"(required)": " ".join(required)}


def describe_members(title, instance):
    """Describe an object's public members. A field and a property count as the same."""
    members = {}
    for name in set(dir(instance)) - INTERNAL.get(title, set()):
        member = inspect.getattr_static(instance, name, None)
        if name in PROTOCOLS and not isinstance(instance, tuple):
            members[name] = "supported"
        elif name.startswith("_") or (inspect.ismethoddescriptor(member) and hasattr(tuple, name)):
            continue
        elif inspect.isfunction(member):
            members[name] = describe_signature(getattr(instance, name))
        else:
            members[name] = "attribute"
    if isinstance(instance, tuple):
        members["(unpacks as)"] = " ".join(instance._fields)
    return members


def describe_export(value):
    if not isinstance(value, type):
        return describe_signature(value)
    if issubclass(value, enum.Enum):
        properties = [name for name, member in vars(value).items() if isinstance(member, property)]
        return {
            "values": {member.name: member.value for member in value},
            "is text": issubclass(value, enum.StrEnum),
            "properties": dict.fromkeys(properties, True),
        }
    if issubclass(value, BaseException):
        return {"is a": {base.__name__: True for base in value.__mro__}}
    if value.__name__ in ("Job", "Batch", "Shard"):  # Users are given these, and never make them.
        return {}
    return describe_signature(value)


def describe_exports():
    from tasks_pkg.integrations.joblib import PoolBackend
    from tasks_pkg.integrations.optuna import optimize

    exports = {name: getattr(tasks_pkg, name) for name in tasks_pkg.__all__}
    exports |= {"joblib.PoolBackend": PoolBackend, "optuna.optimize": optimize}
    return {name: describe_export(value) for name, value in exports.items()}


def look_inside():
    """Run as a job, and describe what only a job can see."""
    current_job().log(step=0, loss=1)
    return {
        "current_job()": describe_members("current_job()", current_job()),
        "dependency": describe_members("dependency", current_job().dependencies[0]),
    }


def describe_objects(pool):
    events = []
    batch = pool.options(callbacks=[events.append]).sweep(["echo"], depth=[1])
    batch.wait(progress=False)
    job = pool.options(after=batch).submit(look_inside)
    seen_inside = job.result()
    shards = pool.shards({"a.csv": 1}, size=1, retries=0)
    shard = shards.take()
    shard.fail("bad row")
    [worker] = pool.list_workers()
    objects = {
        "Pool": pool,
        "Job": job,
        "Batch": batch,
        "Shards": shards,
        "Shard": shard,
        "Point": Point({}),
        "Event": events[0],
        "attempt": job.attempts[0],
        "metric": job.metric("loss"),
        "sample": job.history("loss")[0],
        "preview row": pool.preview(["echo"], [{}])[0],
        "progress": shards.progress(),
        "failure": shards.failures()[0],
        "worker": worker,
        "capacity": worker.capacity,
        "card": worker.capacity.cards[0],
    }
    described = {title: describe_members(title, value) for title, value in objects.items()}
    return described | seen_inside | {"event kinds": {event.kind: True for event in events}}


def describe_options(pool):
    accepted = {}
    for name, values in OPTIONS.items():
        for value in values:
            with contextlib.suppress(InvalidInput):
                pool.options(**{name: value})
                accepted[f"{name}={value!r}"] = True
    return accepted


def describe_variables(pool):
    """A setting counts if a bad value of it is refused, and a job's variable if a job gets it."""
    found = {}
    for name in (f"JOBYARD_{word}" for word in SETTINGS.split()):
        with mock.patch.dict(os.environ, {name: "?"}):
            try:
                Pool()
            except InvalidInput as error:
                found[f"setting {name}"] = name in str(error)
    found["setting JOBYARD_FILES"] = pool.list_workers()[0].files is not None

    job = pool.options(after=pool.run(["true"]), configs={"note": "text"}).run(["env"])
    job.result()
    names = {line.partition("=")[0] for line in job.logs().splitlines()}
    for name in (f"JOBYARD_{word}" for word in JOB_VARIABLES.split()):
        found[f"in a job {name}"] = name in names
    return found


def find_command():
    """Return the parser of the `jobyard` script, by catching its app as that is called."""
    with (
        mock.patch.object(typer.Typer, "__call__", autospec=True, return_value=None) as call,
        mock.patch.object(sys, "argv", ["jobyard", "--help"]),
        contextlib.suppress(SystemExit),
    ):
        runpy.run_path(COMMAND, run_name="__main__")
    return typer.main.get_command(call.call_args.args[0])


def describe_command(command):
    described, position = {}, 0
    for parameter in command.params:
        words = []
        if parameter.required:
            words.append("required")
        if parameter.multiple or parameter.nargs == -1:
            words.append("repeats")
        if type(parameter.default) in (str, int, float):
            words.append(f"default {parameter.default}")
        if parameter.param_type_name == "argument":
            position += 1
            described[f"argument {position}"] = ", ".join(words)
            continue
        words.append("switch" if parameter.is_flag else "takes a value")
        for flag in [*parameter.opts, *parameter.secondary_opts]:
            # A short flag must go on meaning the same long one.
            is_short = not flag.startswith("--")
            long_flags = [name for name in parameter.opts if name.startswith("--")]
            described[flag] = dict.fromkeys(long_flags, True) if is_short else ", ".join(words)
    for name, subcommand in getattr(command, "commands", {}).items():
        described[name] = describe_command(subcommand)
    return described


def keys_of(value):
    """Keep the keys of a JSON value at every depth, and those of a list's first item."""
    if isinstance(value, dict):
        return {key: keys_of(item) for key, item in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [keys_of(value[0])]
    return None


def describe_json():
    """Describe the output that needs a live pool. The recorded pool covers all other `--json`."""
    printed = {}
    for name in ("workers", "doctor"):
        done = subprocess.run([sys.executable, COMMAND, name, "--json"], capture_output=True)
        printed[name] = json.loads(done.stdout)
    checks = {finding["check"]: True for finding in printed["doctor"]}
    return keys_of(printed) | {"doctor's checks": checks}


if __name__ == "__main__":
    pool = Pool()
    surface = {
        "members": describe_objects(pool),
        "options": describe_options(pool),
        "variables": describe_variables(pool),
        "exports": describe_exports(),
        "json": describe_json(),
        "commands": describe_command(find_command()),
    }
    print(json.dumps(surface))
