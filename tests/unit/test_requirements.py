import tomllib
from importlib import metadata

from packaging.requirements import Requirement

from tests.support.cluster import REPOSITORY


def range_of_redis(lines):
    [redis] = [found for found in map(Requirement, lines) if found.name == "redis"]
    return redis.specifier


def test_we_allow_the_versions_of_redis_py_that_kombu_does():
    ours = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    assert range_of_redis(ours) == range_of_redis(metadata.requires("kombu"))
