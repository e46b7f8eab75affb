"""The Lua uses only what Python declares: fields, arguments, keys, constants and hooks."""

import importlib
import re
from pathlib import Path

import pytest

import tasks_pkg
from tasks_pkg.celery_bridge import formats
from tasks_pkg.model.record import Attempt, JobState
from tasks_pkg.model.states import Hold
from tasks_pkg.store import keys, schema
from tasks_pkg.store.scripting.bundle import FEATURES, bundle_of
from tasks_pkg.store.scripting.script import Script

importlib.import_module("tasks_pkg.store")  # This defines every script.

ROOT = Path(tasks_pkg.__file__).parent
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): re.sub(r"--.*", "", path.read_text())
    for path in ROOT.rglob("*.lua")
}
EVERYTHING = "\n".join(SOURCES.values())


def concrete_scripts(base=Script):
    for subclass in base.__subclasses__():
        if subclass.__module__.startswith("tasks_pkg."):
            yield from concrete_scripts(subclass) if subclass.__subclasses__() else [subclass]


SCRIPTS = list(concrete_scripts())


def members_used(table, source=EVERYTHING):
    return set(re.findall(rf"(?<![\w.'])(?:{table})\.(\w+)", source))


def requires(module):
    """All the modules that one needs, directly or not."""
    direct = re.findall(r"require\('([\w.]+)'\)", SOURCES.get(module, ""))
    return {*direct, *(further for name in direct for further in requires(name))}


def test_scripts_use_only_the_declared_fields_of_a_job():
    assert members_used("job|leader|source") - {"_stored"} <= set(JobState.__struct_fields__)


def test_scripts_use_only_the_declared_fields_of_an_attempt():
    in_records = "\n".join(text for name, text in SOURCES.items() if "heartbeat" not in name)
    assert members_used("attempt|previous", in_records) <= set(Attempt.__struct_fields__)


def test_scripts_use_only_declared_keys_and_constants():
    assert members_used("keys") <= set(keys.ALL)
    assert members_used("schema") == set(schema.FOR_LUA)
    assert members_used("formats") == set(formats.FOR_LUA)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.__name__)
def test_a_script_reads_exactly_the_arguments_that_its_class_declares(script):
    used = members_used("args", SOURCES[script.lua_module()])
    if script.__name__ == "Finish":
        used |= members_used("report", "".join(SOURCES[f"store.{f}.hooks"] for f in FEATURES))
    assert used == set(script.__struct_fields__)


def test_every_lua_file_is_part_of_some_script():
    bundled = {path for script in SCRIPTS for path in bundle_of(script).files.values()}
    assert bundled == {str(path.relative_to(ROOT.parent)) for path in ROOT.rglob("*.lua")}


def test_every_hook_is_declared_and_both_called_and_handled():
    declared = set(re.findall(r"(\w+) = {},", SOURCES["store.lifecycle.hooks"]))
    assert set(re.findall(r"hooks\.(?:fire|ask)\('(\w+)'", EVERYTHING)) == declared
    assert set(re.findall(r"(?:hooks\.on|on_member)\('(\w+)'", EVERYTHING)) == declared


def test_the_state_machine_requires_no_feature():
    core = [name for name in SOURCES if name.split(".")[1] in ("lifecycle", "jobs", "attempts")]
    needed = {module.split(".")[1] for name in core for module in requires(name)}
    assert needed.isdisjoint(FEATURES)


@pytest.mark.parametrize("hold", Hold)
def test_some_script_gives_each_reason_to_hold_a_job(hold):
    assert f"'{hold}'" in EVERYTHING
