import collections
import copy
import dataclasses
import enum
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tasks_pkg.cache.hashing import Unhashable, digest

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
keys = st.none() | st.integers() | st.text() | st.tuples(st.text(), st.integers())
values = st.recursive(
    scalars | st.sets(keys) | st.frozensets(keys),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(keys, inner),
    max_leaves=8,
)
small = st.recursive(
    st.sampled_from([None, 0, 1, 1.0, True, False, "", "1", b"", b"1", 0.0, -0.0]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.lists(inner, max_size=2).map(tuple)
        | st.dictionaries(st.sampled_from(["", "1", 1]), inner, max_size=2)
    ),
    max_leaves=3,
)


def shuffled(value, random):
    """Return an equal copy of a value, with its dicts and sets built in another order."""
    if isinstance(value, dict):
        return {key: shuffled(value[key], random) for key in random.sample(list(value), len(value))}
    if isinstance(value, set | frozenset):
        return type(value)(random.sample(list(value), len(value)))
    if isinstance(value, list | tuple):
        return type(value)(shuffled(item, random) for item in value)
    return pickle.loads(pickle.dumps(value))


def typed_form(value):
    """Return a form of a value that shows every type, and ignores the order of dicts."""
    if isinstance(value, dict):
        return "dict", sorted((repr(key), typed_form(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return type(value).__name__, [typed_form(item) for item in value]
    return "scalar", repr(value)


@settings(derandomize=True)
@given(values, st.randoms(use_true_random=False))
def test_equal_values_give_one_digest(value, random):
    assert digest(shuffled(value, random)) == digest(value)


@settings(derandomize=True)
@given(st.lists(small, min_size=2, max_size=12))
def test_different_values_give_different_digests(samples):
    distinct_values = {str(typed_form(value)) for value in samples}
    assert len({digest(value) for value in samples}) == len(distinct_values)


@dataclasses.dataclass
class Config:
    lr: float


class Mode(enum.IntEnum):
    FAST = 1


def frame(**changes):
    return pd.DataFrame({"a": [1, 2], "b": ["x", None]} | changes)


def closure(value):
    return lambda: value


DISTINCT = [
    *(1, "1", True, 1.0, Mode.FAST, np.int64(1), np.array(1), np.array([1]), Path("1"), 1j),
    *(
        [1],
        (1,),
        {1},
        frozenset({1}),
        {1: 1},
        collections.OrderedDict({1: 1}),
        Config(1),
        {"lr": 1},
    ),
    *(collections.OrderedDict(a=1, b=2), collections.OrderedDict(b=2, a=1), Config(2)),
    *(np.zeros(4), np.zeros((2, 2)), np.zeros(4, "i8"), np.zeros(0), np.zeros(4, "M8[s]")),
    *(np.array([1, "a"], object), np.array([1.0, "a"], object), np.ma.array([1], mask=[True])),
    *(np.ma.array([1], mask=[False]), frame(), frame(a=[1.0, 2.0]), frame(b=["x", "None"])),
    *(frame()[["b", "a"]], frame().set_index("a"), frame().rename_axis("i"), frame()["a"]),
    *(frame(b=pd.Categorical(["x", None])), frame(b=pd.Categorical(["x", None], ["x", "y"]))),
    *(frame(a=pd.array([1, 2], "Int64")), frame().set_index(["a", "b"])),
    *(frame(a=pd.to_datetime([1, 2])), frame(a=pd.to_datetime([1, 2], utc=True))),
    *(closure(1), closure(2), [closure(1), closure(2)], [closure(2), closure(1)], len, abs, Config),
]


def test_values_that_a_job_could_tell_apart_differ_and_their_copies_do_not():
    digests = list(map(digest, DISTINCT))
    assert len(set(digests)) == len(DISTINCT)
    assert list(map(digest, copy.deepcopy(DISTINCT))) == digests


def test_memory_layout_and_history_do_not_count():
    array = np.arange(6).reshape(2, 3)
    assert digest(np.asfortranarray(array)) == digest(array) != digest(array.T)
    grown = pd.DataFrame({"a": [1, 2]})
    grown["b"] = [3, 4]
    assert digest(grown) == digest(pd.DataFrame({"a": [1, 2], "b": [3, 4]}))


def test_the_gaps_in_an_array_of_records_do_not_count():
    def records(gap, value):
        array = np.full(32, gap, "u1").view(np.dtype("u1,f8", align=True))
        array["f0"], array["f1"] = 1, value
        return array

    assert digest(records(0, 2.0)) == digest(records(255, 2.0)) != digest(records(0, 3.0))


def test_the_slots_of_an_exception_count():
    class Diverged(Exception):
        __slots__ = ("step",)

    early, late = Diverged(), Diverged()
    early.step, late.step = 1, 2
    assert digest(early) != digest(late)


def test_cycles_are_hashed_and_an_unpicklable_value_is_named():
    loop = []
    loop.append(loop)
    assert digest(loop) == digest(copy.deepcopy(loop)) != digest([[]])
    with pytest.raises(Unhashable, match=r"<lambda>\(\) uses value, and a lock cannot be hashed"):
        digest(closure(threading.Lock()))


SCRIPT = """
import dataclasses, enum, pathlib, typing, numpy
from tasks_pkg.cache.hashing import digest
from tasks_pkg.cache.identity import identify, key_of
{padding}
class Mode(enum.Enum):
    A, B, C = "abc"

@dataclasses.dataclass
class Config:
    modes: set[Mode] | None = None

class Tags(set):
    pass

T = typing.TypeVar("T")

@dataclasses.dataclass
class Layer(typing.Generic[T]):
    activation: object = lambda x: x  # Its address is in the class's docstring.

SCALE, UNUSED = {scale}, {unused}

def helper(x):
    return x in {{"a", "b", "c"}} and train(x) * SCALE

def train(x, config=Config(set(Mode))):
    return helper(x)

params = dict(a={{"x", "y", 1.5}}, b={{"k": [None, True]}})
params.update(c=pathlib.Path("p"), d=numpy.arange(3.0))
identity = identify({{"params": params}}, lambda _: None, {{}}, with_code=True)
print(key_of(identity, []), digest([train, Layer(), Tags("abcdef")]))
"""


def test_keys_are_fixed_across_processes_and_a_scripts_function_counts_by_what_it_reaches():
    def run(seed, padding="", scale=1, unused=1):
        code = SCRIPT.format(padding=padding, scale=scale, unused=unused)
        env = {"PYTHONHASHSEED": str(seed)}
        return subprocess.check_output([sys.executable, "-c", code], env=env, text=True).split()

    key, function = run(1)
    assert key == "8f188e2ff5ef0cbf0c75ab9e724047cb"
    assert run(2, padding="# moved\n\n\n", unused=2) == run(3) == [key, function]
    assert run(1, scale=2)[1] != function


def test_with_a_version_globals_of_one_name_in_two_modules_both_count():
    def digest_with(callers_rate, helpers_rate):
        helpers = {"__name__": "unimportable_helpers", "RATE": helpers_rate}
        exec("def helper(): return RATE", helpers)
        script = {"__name__": "__main__", "RATE": callers_rate, "helper": helpers["helper"]}
        exec("def train(): return RATE * helper()", script)
        return digest(script["train"], with_code=False)

    assert len({digest_with(1, 2), digest_with(3, 2), digest_with(1, 3)}) == 3


def test_with_a_version_the_data_behind_a_helpers_closure_counts():
    def digest_with(rate, factor):
        script = {"__name__": "__main__", "RATE": rate, "factor": factor}
        source = """
def scaled(function, factor):
    return lambda: factor * function()
helper = scaled(lambda: RATE, factor)
def train(): return helper()
"""
        exec(source, script)
        return digest(script["train"], with_code=False)

    assert len({digest_with(1, 1), digest_with(1, 1), digest_with(2, 1), digest_with(1, 2)}) == 3
