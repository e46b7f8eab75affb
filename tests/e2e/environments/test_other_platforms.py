"""A submitter on a Mac, whose packages are those that a Mac would have."""

import dataclasses

import pytest

from tasks_pkg import InvalidInput
from tasks_pkg.environments.capture import capture
from tasks_pkg.environments.installed.installation import find_installation
from tasks_pkg.settings import Settings
from tests.support.environments.index import make_wheel
from tests.support.environments.lab import Python

MAC = "py3-none-macosx_11_0_arm64"


@pytest.fixture
def mac(index, tmp_path):
    python = Python(tmp_path / "mac", is_blank=True)

    def captured(*requirements):
        python.install("--python-platform", "aarch64-apple-darwin", *requirements)
        installation = find_installation(str(python.python), Settings.load().home)
        on_mac = dataclasses.replace(installation, platform="darwin")
        return capture(on_mac, Settings.load()).environment.versions

    return captured


def test_linux_gets_its_own_dependencies_and_the_same_versions(index, mac):
    needs = ["alpha", "metal; sys_platform == 'darwin'", "cuda; sys_platform == 'linux'"]
    for version in ("2.0", "2.0+cpu", "3.0"):
        index.publish("torch", version, requires=needs)
    index.publish("metal", "1.0", requires=["objc"], tag=MAC)
    index.publish("objc", "1.0", tag=MAC)
    index.publish("cuda", "12.0")
    assert mac("torch===2.0", "alpha==1.0") == {"alpha": "1.0", "cuda": "12.0", "torch": "2.0"}


def test_packages_that_only_require_each_other_are_kept(index, mac):
    index.publish("hen", "1.0", requires=["egg"])
    index.publish("egg", "1.0", requires=["hen"])
    assert mac("hen") == {"egg": "1.0", "hen": "1.0"}


def test_what_a_package_from_a_path_requires_is_kept(mac, tmp_path):
    wheel = make_wheel(tmp_path, "local", "0.1", requires=["alpha<2"])
    assert mac(wheel) == {"alpha": "1.0", "local": "0.1"}


def test_a_package_that_linux_does_not_have_is_refused_by_name(index, mac):
    index.publish("mlx", "1.0", tag=MAC)
    with pytest.raises(InvalidInput, match=r"Uninstall it, or give a requirements.*mlx"):
        mac("mlx")


def test_a_package_that_was_compiled_there_is_refused_by_name(mac, tmp_path):
    with pytest.raises(InvalidInput, match=r"fast was compiled here from .* not for Linux"):
        mac(make_wheel(tmp_path, "fast", "0.1", tag=MAC))
