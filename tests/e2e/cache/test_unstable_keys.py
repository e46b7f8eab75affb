"""A cache key that cannot be the same in the next run of a script is reported, by its argument."""

import pytest

from tests.support.scripts import run_script

SCRIPT = """
import os, scipy.stats, numpy
from tasks_pkg import Pool

class Node:
    def __init__(self):
        self.name = {name}

class Salted:
    def __getstate__(self):
        return {{"salt": os.urandom(8)}}

def use(rate, thing):
    return rate

job = Pool().options(cache=True).submit(use, 1, {thing})
job.result()
print(job.cached, job.why())
"""


@pytest.mark.parametrize(
    ("thing", "name", "reason"),
    [
        ("Node()", "id(self)", "a memory address"),
        ("[Node()]", "repr(self)", "a memory address"),
        ("Salted()", "1", "an object that is pickled differently each time"),
        ("scipy.stats.norm()", "1", "NumPy's global random generator, which has no seed"),
    ],
)
def test_the_warning_and_why_name_the_argument(pool, thing, name, reason):
    _, second = (run_script(SCRIPT.format(thing=thing, name=name)) for _ in range(2))
    sentence = f"The argument 'thing' holds {reason}, so its cache key differs each time"
    assert sentence in second.stderr
    assert sentence in second.stdout
    assert "thing had another type or content" not in second.stdout


@pytest.mark.parametrize("thing", ["Node()", "numpy.random.seed(0) or scipy.stats.norm()"])
def test_a_large_number_or_a_seeded_generator_is_stable(pool, thing):
    script = SCRIPT.format(thing=thing, name="140018970901472, 'at 0x7f22c3f14820'")
    _, second = run_script(script), run_script(script)
    assert (second.stdout.split()[0], second.stderr) == ("True", "")


def test_a_function_that_uses_a_distribution_of_scipys_hits(pool):
    script = """
from scipy.stats import norm
from tasks_pkg import Pool
job = Pool().options(cache=True).submit(lambda: norm.cdf(0))
print(job.result(), job.cached)
"""
    _, second = run_script(script), run_script(script)
    assert (second.stdout, second.stderr) == ("0.5 True\n", "")
