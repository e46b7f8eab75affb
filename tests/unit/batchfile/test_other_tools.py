"""The sweep files of Weights & Biases, and the batch files of hyperctl."""

import json
import math
import statistics
from pathlib import Path

import pytest

from tasks_pkg import InvalidInput
from tasks_pkg.batchfile import read_batch_file
from tasks_pkg.model.sweeps.points import Sampling
from tasks_pkg.model.targets.commands import build_argv

GRID = """
program: train.py
method: grid
name: first
parameters:
  lr: {values: [1e-3, 0.1]}
  depth: {min: 1, max: 2}
  model:
    parameters:
      amp: {value: false}
"""


def read(text, samples=None, name="sweep.yaml"):
    Path(name).write_text(text)
    return read_batch_file(Path(name), Sampling(samples))


def first_argv(plan):
    return build_argv(plan.command, plan.points[0].params, flags=plan.options["flags"])


def draws(parameter):
    plan = read(f"method: random\nrun_cap: 2000\nparameters: {{x: {parameter}}}")
    return [point.params["x"] for point in plan.points]


def test_a_grid_has_every_combination():
    plan = read(GRID)
    assert [tuple(point.params.values()) for point in plan.points] == [
        (0.001, 1, False),
        (0.001, 2, False),
        (0.1, 1, False),
        (0.1, 2, False),
    ]
    assert (plan.options["name"], plan.warnings) == ("first", [])
    assert len(read(GRID + "run_cap: 3").points) == 3


@pytest.mark.parametrize(
    ("macro", "words"),
    [
        (None, "--lr=0.001 --depth=1 --model.amp=False"),
        ("${args_no_boolean_flags}", "--lr 0.001 --depth 1"),
        ("${args_no_hyphens}", "lr=0.001 depth=1 model.amp=false"),
        ("${args_append_hydra}", "+lr=0.001 +depth=1 +model.amp=false"),
        ("${args_override_hydra}", "++lr=0.001 ++depth=1 ++model.amp=false"),
    ],
)
def test_the_commands_macros_say_how_parameters_are_passed(macro, words):
    command = json.dumps(["${env}", "${interpreter}", "${program}", macro])
    plan = read(GRID + (f"command: {command}" if macro else ""))
    assert first_argv(plan) == ["python", "train.py", *words.split()]


def test_a_variable_in_the_command_is_filled_in(monkeypatch):
    monkeypatch.setenv("DATA", "/data")
    plan = read(GRID + 'command: [run, "${envvar:DATA}/x", "${args}"]')
    assert plan.command == ("run", "/data/x")


@pytest.mark.parametrize(
    ("parameter", "median"),
    [
        ("{min: 0.0, max: 1}", 0.5),
        ("{distribution: log_uniform_values, min: 1e-4, max: 1}", 1e-2),
        ("{distribution: log_uniform, min: -4, max: 0}", math.exp(-2)),
        ("{distribution: inv_log_uniform, min: 0, max: 4}", math.exp(-2)),
        ("{distribution: normal, mu: 5, sigma: 2}", 5),
        ("{distribution: log_normal, mu: 1}", math.e),
        ("{distribution: q_log_uniform_values, min: 16, max: 256, q: 8}", 64),
        ("{values: [1, 9], probabilities: [0.2, 0.8]}", 9),
    ],
)
def test_a_distribution_has_its_median(parameter, median):
    assert statistics.median(draws(parameter)) == pytest.approx(median, rel=0.25)


def test_whole_and_quantized_values_stay_so():
    assert set(draws("{min: 1, max: 3}")) == {1, 2, 3}
    assert set(draws("{distribution: q_uniform, min: 0, max: 0.3, q: 0.1}")) == {0, 0.1, 0.2, 0.3}
    assert set(map(type, draws("{distribution: q_uniform, min: 8, max: 64, q: 8}"))) == {int}


def test_the_flag_overrides_the_cap_and_keeps_the_earlier_points():
    text = "method: random\nrun_cap: 3\nparameters: {x: {min: 0, max: 1.0}}"
    capped, more = ([point.params for point in read(text, n).points] for n in (None, 5))
    assert (len(capped), len(more), more[:3]) == (3, 5, capped)


def test_each_key_that_is_not_honoured_is_named():
    more = "  x: {value: 1, q: 2}\nearly_terminate: {type: hyperband}\nmetric: {name: a}\nrun_cp: 2"
    warnings = "\n".join(read(GRID + more).warnings)
    for key in ("q", "early_terminate", "metric", "run_cp"):
        assert f"The key {key!r} is ignored." in warnings
    assert "Did you mean 'run_cap'" in warnings


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (GRID.replace("grid", "bayes"), "line 3: method='bayes' cannot be honoured"),
        (GRID.replace("grid", "random"), "Add run_cap, or --samples"),
        (GRID + "  x: {min: 0.0, max: 1}", "line 11: a grid cannot draw"),
        (GRID + "  x: {distribution: beta}", "'beta' cannot be honoured"),
        (GRID + "  x: {min: 1}", "max=None"),
        (GRID + "  x: [1, 2]", "The parameter x is a list"),
        (GRID + "  x: {values: []}", "x is empty"),
        (GRID + "  x: {values: [1], probabilities: [0.5]}", "add up to 1"),
        (GRID + 'command: [run, "${arg}"]', r"macro \$\{arg\} is not known"),
    ],
)
def test_what_cannot_be_run_is_refused_with_its_cause(text, said):
    with pytest.raises(InvalidInput, match=said):
        read(text)


def test_a_hyperctl_file_gives_named_points_and_names_what_is_ignored():
    jobs = [
        {"name": "small", "params": {"name": "a"}, "assets": ["data.csv"], "working_dir": "/tmp"},
        {"params": {"name": "b"}},
    ]
    root = {"name": "tuning", "job_command": "python t.py", "jobs": jobs, "backend": {}}
    plan = read(json.dumps(root), name="batch.json")
    assert (plan.command, plan.options["name"]) == ("python t.py", "tuning")
    assert plan.options["inputs"] == ["data.csv"]
    assert [(point.options["name"], point.params) for point in plan.points] == [
        ("small", {"name": "a"}),
        (None, {"name": "b"}),
    ]
    for word in ("'backend' is ignored", "'working_dir' is ignored", "$JOBYARD_PARAMS"):
        assert word in "\n".join(plan.warnings)


def test_our_own_grid_takes_the_functions_of_a_sweep():
    text = "grid:\n  seed: range(1,3)\n  lr: log_uniform(1e-4,1)"
    assert {point.params["seed"] for point in read(text, samples=30).points} == {1, 2}
    with pytest.raises(InvalidInput, match="this file has none"):
        read("points: [{a: 1}]", samples=3)
