"""Describes what an interpreter on this machine has installed."""

import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from msgspec import structs

from tasks_pkg.environments.installed import conda, describe_python
from tasks_pkg.environments.installed.distributions import (
    Distribution,
    metadata_names,
    normalized,
    read_folder,
)
from tasks_pkg.environments.memo import FolderStamp, stamp_of_folder
from tasks_pkg.model.environment import Environment, Package, providers
from tasks_pkg.model.places.paths import to_native
from tasks_pkg.project.discovery import ask_python
from tasks_pkg.project.fingerprint import Stamp, stamp_of

_JOBYARD = "jobyard"

Description = tuple[str, str, str, list[str]]
"""What `describe_python` gives."""


@dataclass(frozen=True)
class Installation:
    """An interpreter at one moment. Its packages are read when they are first wanted."""

    interpreter: str
    python: str
    platform: str
    prefix: str
    folders: tuple[str, ...]
    """The real paths of its folders of packages. An earlier one hides a later one."""
    import_paths: tuple[str, ...]
    """Those folders as its `sys.path` has them, which may be through links."""
    stamps: tuple[FolderStamp, ...]
    """One for each folder, and a last one for conda's records."""
    home: Path

    @cached_property
    def distributions(self) -> dict[str, Distribution]:
        """All but Jobyard, since a job always has its worker's own."""
        return {name: found for name, found in self._all.items() if name != _JOBYARD}

    @cached_property
    def versions(self) -> dict[str, str]:
        return {name: found.package.version for name, found in self._all.items()}

    def matches(self, environment: Environment) -> bool:
        """Return whether it has exactly these packages. Their names are much quicker to read."""
        may_have_all = self._names.issuperset(environment.packages)
        return may_have_all and self.environment.has_same_packages(environment)

    @cached_property
    def _names(self) -> set[str]:
        files = (name for folder in self.folders for name in metadata_names(folder))
        return {normalized(Path(name).stem.partition("-")[0]) for name in files}

    @cached_property
    def _all(self) -> dict[str, Distribution]:
        found: dict[str, Distribution] = {}
        for folder, stamp in zip(self.folders, self.stamps, strict=False):
            found = read_folder(folder, stamp, self.home) | found
        return dict(sorted(found.items()))

    @cached_property
    def environment(self) -> Environment:
        """Its exact packages, as they are here. `capture` makes that fit for another machine."""
        of_conda = conda.read_conda(self.prefix, self.stamps[-1], self.home)
        installed = self.distributions.values()
        programs = {name for distribution in installed for name in distribution.programs}
        return Environment(
            self.python,
            {
                name: _package_of(distribution, of_conda.builds)
                for name, distribution in self.distributions.items()
            },
            of_conda.records,
            programs=tuple(sorted(programs.union(of_conda.programs))),
        )


def own_installation(home: Path) -> Installation:
    """Return the interpreter that is running, as it is now."""
    return _now(sys.executable, describe_python.describe(), home)


def find_installation(interpreter: str, home: Path) -> Installation | None:
    """Return an interpreter as it is now, or None if this machine has no such Python."""
    interpreter = to_native(interpreter)
    if interpreter == sys.executable:
        return own_installation(home)
    try:
        return _now(interpreter, _ask(interpreter, _identity_of(interpreter)), home)
    except OSError:
        return None


def pins_in(folder: str, home: Path, modules: Iterable[str]) -> dict[str, str]:
    """Return the pins of those of a folder's distributions that provide any of these modules."""
    distributions = read_folder(folder, stamp_of_folder(folder), home)
    packages = {name: found.package for name, found in distributions.items() if name != _JOBYARD}
    return {name: packages[name].pin for name in providers(packages, modules)}


_installation = lru_cache(maxsize=16)(Installation)


def _now(interpreter: str, description: Description, home: Path) -> Installation:
    python, platform, prefix, paths = description
    found = {path: stamp_of_folder(path) for path in paths}
    folders = {_real_path(path, stamp): stamp for path, stamp in found.items()}
    stamps = *folders.values(), stamp_of_folder(f"{prefix}/{conda.RECORDS}")
    return _installation(
        interpreter, python, platform, prefix, tuple(folders), tuple(paths), stamps, home
    )


@lru_cache(maxsize=64)
def _real_path(folder: str, _stamp: FolderStamp) -> str:
    """Resolve a folder's path. Its stamp changes if a link leads to another folder."""
    return os.path.realpath(folder)


def _identity_of(interpreter: str) -> tuple[Stamp, Stamp]:
    """Return a value that changes if the interpreter, or its virtualenv, is made again."""
    return stamp_of(os.lstat(interpreter)), stamp_of(os.stat(interpreter))


@lru_cache(maxsize=64)
def _ask(interpreter: str, _identity: object) -> Description:
    if not (answer := ask_python(interpreter, describe_python.__file__)):
        raise OSError(f"{interpreter} does not start.")
    return tuple(answer)


def _package_of(distribution: Distribution, conda_builds: Mapping[str, str]) -> Package:
    """Return a distribution's package, marked as conda's if conda has installed it.

    Its recorded source is then dropped, because that is a path on the machine that built it.
    """
    if build := conda_builds.get(os.path.basename(distribution.metadata)):
        return structs.replace(
            distribution.package, build=build, url="", is_local=False, from_conda=True
        )
    return distribution.package
