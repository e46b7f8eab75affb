"""Equal values of the real libraries get one cache key, and different ones do not."""

import collections
import copy
import json
import subprocess
import sys
from pathlib import Path

import pydantic
import pytest
import torch
from torch import nn

from tasks_pkg.cache.hashing import digest
from tests.compat.release import COMMIT
from tests.support.cluster import REPOSITORY
from tests.support.scripts import run_script

PIPELINE = """
import attrs, jax, numba, pydantic, torch
from sklearn.linear_model import Ridge
from tasks_pkg import Pool

class Config(pydantic.BaseModel):
    depth: int = pydantic.Field(gt=0)

@attrs.frozen
class Score:
    value: float

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 1)

    def forward(self, x):
        return self.layer(x)

class Model(Ridge):
    pass

@numba.njit
def add(x):
    return x + 1

@torch.compile(backend="eager")
def double(x):
    return 2 * x

@jax.jit
@jax.checkpoint
def square(x):
    return x * x

def train(config, data, net):
    value = add(config.depth) + float(double(data).sum()) + float(square(3.0))
    return config, Score(value), net, Model().fit([[0], [1]], [0, 1])

def check(result):
    config, score, net, model = result
    return config == Config(depth=1), score == Score(17), type(net) is Net, type(model) is Model

torch.manual_seed(0)
job = Pool().options(cache=True).submit(train, Config(depth=1), torch.ones(3), Net())
print(*check(job.result()), *Pool().submit(check, job).result(), "cached:", job.cached)
"""


def test_each_value_has_one_digest_in_every_run_and_keeps_the_releases(tmp_path):
    release = tmp_path / "release.py"
    show = ["git", "-C", REPOSITORY, "show", f"{COMMIT}:tasks_pkg/model/canonical.py"]
    release.write_bytes(subprocess.check_output(show))
    script = Path(__file__).with_name("print_digests.py")
    first, again, other = (
        json.loads(subprocess.check_output([sys.executable, script, number, release]))
        for number in "112"
    )
    fresh = first["fresh"]
    assert fresh == again["fresh"] == first["used"]
    assert [name for name, (_, instability) in fresh.items() if instability] == []
    assert [name for name in fresh if fresh[name] == other["fresh"][name]] == []
    stable = dict(first["release"].items() & again["release"].items())
    assert {"jax array", "omegaconf", "forest", "no_grad", "vectorize"} <= stable.keys()
    assert {name: fresh[name][0] for name in stable} == stable


def test_a_script_of_models_and_compiled_helpers_hits_and_gets_its_own_classes(pool):
    for is_cached in (False, True):
        done = run_script(PIPELINE)
        assert done.stdout == "True " * 8 + f"cached: {is_cached}\n"
        assert done.stderr == ""


def test_a_tensor_counts_by_its_values_and_not_by_its_layout():
    matrix = torch.arange(6).reshape(2, 3)
    assert digest(matrix.t().contiguous().t()) == digest(matrix)
    assert digest(torch.arange(10)[2:8:2]) == digest(torch.tensor([2, 4, 6]))
    ones = torch.ones(2)
    different = [
        *(matrix, matrix.t(), matrix.flatten(), ones, ones.view(torch.int32), ones.double()),
        *(torch.ones(2, requires_grad=True), nn.Parameter(ones), ones.to_sparse(), ones.numpy()),
        *([ones, ones], [ones, ones.clone()], [ones, ones[:]]),
    ]
    assert len(set(map(digest, different))) == len(different)


@pytest.mark.parametrize("tie", [lambda weight: weight, lambda weight: nn.Parameter(weight.data)])
def test_tied_weights_differ_from_equal_ones(tie):
    layer = nn.Linear(2, 2, bias=False)
    untied = nn.Sequential(layer, copy.deepcopy(layer))
    tied = copy.deepcopy(untied)
    assert digest(tied) == digest(untied)
    tied[1].weight = tie(tied[0].weight)
    assert digest(tied) != digest(untied)


def test_the_order_of_parameters_and_of_fields_counts():
    def digests(names):
        parameters = nn.ParameterDict([(name, torch.ones(1)) for name in names])
        model = pydantic.create_model("Row", **dict.fromkeys(names, (int, 1)))
        return {digest(parameters), digest(model())}

    assert digests("ab") == digests("ab")
    assert digests("ab").isdisjoint(digests("ba"))


def test_the_order_of_named_layers_counts():
    layers = [("linear", nn.Linear(1, 1)), ("tanh", nn.Tanh())]
    forward, backward = (collections.OrderedDict(layers[::step]) for step in (1, -1))
    assert digest(nn.Sequential(forward)) != digest(nn.Sequential(backward))


@pytest.mark.parametrize("wrap", [torch.no_grad(), torch.compile])
def test_with_a_version_the_data_of_a_wrapped_helper_counts(wrap):
    def digest_with(rate):
        script = {"__name__": "__main__", "RATE": rate, "wrap": wrap}
        exec("@wrap\ndef helper(): return RATE\ndef train(): return helper()", script)
        return digest(script["train"], with_code=False)

    assert digest_with(1) == digest_with(1) != digest_with(2)
