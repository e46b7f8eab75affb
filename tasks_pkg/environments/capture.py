"""Captures the submitter's own packages, as an exact list that a Linux node can install."""

import hashlib
import os
from functools import lru_cache, partial
from typing import NamedTuple

from msgspec import structs

from tasks_pkg.environments.installed.distributions import Distribution
from tasks_pkg.environments.installed.installation import Installation
from tasks_pkg.environments.memo import remembered
from tasks_pkg.environments.pytorch import needs_shipping
from tasks_pkg.model.codec import decode, encode
from tasks_pkg.model.environment import Environment, Package
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.settings import Settings

_USE_A_FILE = "Or give a requirements or lock file as the environment."


class Captured(NamedTuple):
    """Holds an environment, and the wheels that are shipped with it by the names of their blobs."""

    environment: Environment
    wheels: dict[str, bytes]


def capture(installation: Installation, settings: Settings) -> Captured:
    """Return what rebuilds an interpreter's packages, or raise an error that names an obstacle."""
    captured = _capture_here(installation)
    if installation.platform == "linux":
        return captured
    if captured.environment.conda:
        raise InvalidInput(
            f"The conda environment {installation.prefix} is not for Linux, so a node cannot "
            f"rebuild it. Submit from a virtualenv. {_USE_A_FILE}"
        )

    def resolve() -> bytes:
        from tasks_pkg.environments.other_platforms import resolve_for_linux

        return encode(resolve_for_linux(installation, captured.environment, settings))

    packages = remembered(settings.home, captured.environment.name, resolve)
    environment = structs.replace(
        captured.environment, packages=decode(packages, dict[str, Package])
    )
    return captured._replace(environment=environment)


def pack_for_shipping(
    name: str, distribution: Distribution, installation: Installation
) -> tuple[Package, bytes]:
    """Return a package that was installed from a path, as one that is shipped, and its wheel."""
    from tasks_pkg.environments import wheels  # Few environments need this slow import.

    try:
        file_name = wheels.wheel_name(distribution)
        key = distribution, os.stat(distribution.metadata).st_ctime_ns
        pack = partial(wheels.pack, name, distribution, installation.prefix)
        data = remembered(installation.home, key, pack)
    except InvalidInput:
        raise
    except (OSError, ValueError, TypeError) as error:
        raise InvalidInput(
            f"{name} cannot be shipped, as its files are damaged ({error}). Install it again."
        ) from None
    if installation.platform != "linux" and not file_name.endswith("-any.whl"):
        raise InvalidInput(
            f"{name} was compiled here from {distribution.project}, and not for Linux. "
            f"Install it from an index or a git URL. {_USE_A_FILE}"
        )
    blob = hashlib.sha256(data).hexdigest()
    return structs.replace(distribution.package, wheel=file_name, blob=blob), data


@lru_cache(maxsize=4)
def _capture_here(installation: Installation) -> Captured:
    environment, wheels = installation.environment, {}
    for record in environment.conda:
        if "://" not in record["url"]:
            raise InvalidInput(
                f"Conda has not recorded where it got {record['name']}. "
                f"Install it from a channel. {_USE_A_FILE}"
            )
    packages = dict(environment.packages)
    for name, package in environment.packages.items():
        if needs_shipping(name, package):
            packages[name], data = pack_for_shipping(
                name, installation.distributions[name], installation
            )
            wheels[packages[name].blob] = data
    return Captured(structs.replace(environment, packages=packages), wheels)
