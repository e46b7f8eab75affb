"""Nothing public that the release had is removed or changed. Additions are fine."""

import contextlib

import pytest

from tests.compat.readings import read_surface
from tests.compat.recordings import differences, load
from tests.support.cluster import Cluster

RECORDED = load("surface.json")
# These now take any number of words. test_reading.py calls them as the release's users did.
RECORDED["commands"]["table"]["argument 1"] = "repeats"
RECORDED["commands"]["report"]["argument 1"] = "repeats"
del RECORDED["commands"]["report"]["argument 2"]


@pytest.fixture(scope="module")
def surface(today, tmp_path_factory):
    with contextlib.closing(Cluster(fsync="no")) as cluster:
        return read_surface(today, cluster, tmp_path_factory.mktemp("surface"))


@pytest.mark.parametrize("part", RECORDED)
def test_the_surface_of_the_release_is_kept(surface, part):
    assert differences(RECORDED[part], surface[part]) == []


@pytest.mark.parametrize(
    ("found", "count"),
    [
        ({"rows": [{"id": 1, "new": 2}], "new": 3}, 0),
        ({}, 1),
        ({"rows": []}, 1),
        ({"rows": [{}]}, 1),
        ({"rows": [{"id": 2}]}, 1),
        ({"rows": [{"id": True}]}, 1),
    ],
)
def test_the_comparison_allows_only_new_keys(found, count):
    assert len(differences({"rows": [{"id": 1}]}, found)) == count
