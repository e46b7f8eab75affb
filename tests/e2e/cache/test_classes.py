"""A script's own classes come back as themselves, in later runs of it and in later jobs."""

import pytest

from tests.support.scripts import run_script

EVERY_KIND = """
import abc, collections, dataclasses, enum, functools, pathlib, typing
from tasks_pkg import Pool

class Mode(enum.Enum):
    FAST = 1
    SLOW = 2

    def twice(self):
        return 2 * self.value

class Flags(enum.IntFlag):
    A = 1
    B = 2

@dataclasses.dataclass(frozen=True)
class Score:
    mode: Mode
    values: tuple = dataclasses.field(default_factory=tuple)

@dataclasses.dataclass(slots=True)
class Slotted:
    x: int

@dataclasses.dataclass(slots=True, frozen=True)
class Frozen:
    x: int

@dataclasses.dataclass
class Changing:
    data = pathlib.Path(__file__).parent / "data"
    made = []

    def __post_init__(self):
        self.made.append(1)

@functools.cache
def cached_helper():
    return 1

@dataclasses.dataclass(frozen=True)
class Caching:
    @functools.lru_cache
    def size(self):
        return cached_helper()

class BareSlots:
    __slots__ = ("x",)

    def __init__(self, x):
        self.x = x

    def __eq__(self, other):
        return type(other) is BareSlots and self.x == other.x

class Pair(typing.NamedTuple):
    x: int

Point = collections.namedtuple("Point", "x y")
T = typing.TypeVar("T")

class Base(abc.ABC, typing.Generic[T]):
    class Inner(enum.Enum):
        ONLY = 1

    @abc.abstractmethod
    def size(self): ...

@dataclasses.dataclass
class Derived(Base[int]):
    x: int

    def size(self):
        return super().size() or self.x

def scaled(factor):
    @dataclasses.dataclass
    class Scaled:
        def apply(self, x):
            return factor * x

    return Scaled

def main():
    @dataclasses.dataclass
    class Local:
        x: int

    double, triple = scaled(2), scaled(3)

    def make():
        return [
            Mode.FAST, Flags.A | Flags.B, Score(Mode.SLOW), {Mode.FAST: 1}, Slotted(1), Pair(1),
            BareSlots(1), Point(1, 2), Base.Inner.ONLY, Derived(1), Derived, Local(1), double(),
            triple(), Frozen(1), Changing(), Caching(),
        ]

    def mismatches(values):
        pairs = zip(values, make(), strict=True)
        return [repr(got) for got, fresh in pairs if got != fresh or type(got) is not type(fresh)]

    job = Pool().options(cache=True).submit(make)
    in_a_job = Pool().submit(mismatches, job).result()
    as_an_argument = Pool().submit(lambda values, mode: values[0] is mode, job, Mode.FAST).result()
    print(job.cached, mismatches(job.result()), in_a_job, as_an_argument)

main()
"""

MODEL = """
import sys
from tasks_pkg import Pool

SCALE = 2

def helper(x):
    return x

class Model:
    bias = 0

    def predict(self, x):
        return helper(x) * SCALE + self.bias

def train():
    return Model()

def check(model):
    return isinstance(model, Model), model.predict(1)

pool = Pool().options(cache=True, version=sys.argv[1] or None)
job = pool.get_job(sys.argv[2]) if sys.argv[2:] else pool.submit(train)
print(job.id, *check(job.result()), *Pool().submit(check, job).result())
"""
EDITS = [
    ("* SCALE", "* SCALE * 2"),
    ("SCALE = 2", "SCALE = 4"),
    ("bias = 0", "bias = 2"),
    ("return x", "return 2 * x"),
]


def test_a_hit_gives_the_classes_that_a_run_gives(pool):
    first, second = run_script(EVERY_KIND), run_script(EVERY_KIND)
    assert (first.stdout, second.stdout) == ("False [] [] True\n", "True [] [] True\n")
    assert first.stderr + second.stderr == ""


@pytest.mark.parametrize("edit", EDITS)
def test_an_old_result_keeps_its_class_if_the_scripts_has_changed(pool, edit):
    job, *answers = run_script(MODEL, "").stdout.split()
    assert answers == ["True", "2", "True", "2"]
    later = run_script(MODEL.replace(*edit), "", job)
    assert later.stdout.split()[1:] == ["False", "2", "False", "2"]
    assert "The class Model in a job's result is not defined as it is here" in later.stderr


def test_with_a_version_a_hit_has_the_class_as_it_is_now(pool):
    run_script(MODEL, "v1")
    job, *answers = run_script(MODEL.replace(*EDITS[0]), "v1").stdout.split()
    assert pool.get_job(job).cached
    assert answers == ["True", "4", "True", "4"]


def test_an_enum_whose_values_have_changed_is_not_misread(pool):
    script = """
import enum
from tasks_pkg import Pool
Mode = enum.Enum("Mode", {names!r})
def choose():
    return Mode.FAST
print(Pool().options(cache=True, version="1").submit(choose).result().name)
"""
    for names in ("FAST SLOW", "SLOW FAST", "SLOW"):
        assert run_script(script.format(names=names)).stdout == "FAST\n"


def test_loading_a_result_leaves_the_scripts_class_as_it_was(pool):
    script = """
from tasks_pkg import Pool
rate = 1
class Model:
    def rate(self):
        return rate
Pool().submit(Model).result()
rate = 2
print(Model().rate())
"""
    assert run_script(script).stdout == "2\n"


def test_classes_that_jobs_have_made_stay_apart(pool):
    def train(factor):
        class Model:
            def predict(self):
                return factor

        return Model()

    models = pool.sweep(train, factor=[1, 2, 3]).results()
    assert [model.predict() for model in models] == [1, 2, 3]


def test_a_hit_has_the_classes_of_a_cell_that_has_run_again(pool):
    script = r"""
from tasks_pkg import Pool
for _ in range(2):
    exec("class Model: pass\ndef train(): return Model()")
    job = Pool().options(cache=True).submit(train)
    print(job.cached, isinstance(job.result(), Model))
"""
    assert run_script(script).stdout.split() == ["False", "True", "True", "True"]


def test_a_job_has_its_own_definition_of_a_class_that_a_result_has_brought_first(pool):
    script = """
import os
from tasks_pkg import Pool
class Model:
    epoch = 0
    script = os.path.abspath(__file__)
def train():
    Model.epoch = 9
    return Model()
def check(model, cls):
    return isinstance(model, cls), cls.epoch, os.path.samefile(cls.script, "driver.py")
print(*Pool().submit(check, Pool().options(cache=True).submit(train), Model).result())
"""
    assert run_script(script).stdout == run_script(script).stdout == "True 0 True\n"
