"""Decides whether a job would import the same packages as the run that made a cache entry."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tasks_pkg.environments.installed.distributions import normalized
from tasks_pkg.environments.installed.installation import find_installation, pins_in
from tasks_pkg.model.codec import decode
from tasks_pkg.model.environment import MINE, Environment, Imported, Source, providers
from tasks_pkg.model.errors import FileUnavailable
from tasks_pkg.model.pool.worker_info import WorkerInfo
from tasks_pkg.model.spec import Spec
from tasks_pkg.store import Store

_ABSENT = "not installed"
_UNKNOWN = "only the worker that takes it can compare the packages"


class Prospect(NamedTuple):
    """Says what a job would run in, on the worker that is about to claim it."""

    environment: Environment | None = None
    image: str | None = None
    """The digest of its image, if the node has that yet."""


class PackageCheck:
    """Compares entries with jobs. It remembers what it has read, as `CacheLookup` does."""

    def __init__(self, store: Store, home: Path, prospect: Prospect | None) -> None:
        self._store = store
        self._home = home
        self._prospect = prospect
        self.environments: dict[str, Environment] = {}
        """The environments that a submitter has not uploaded yet, by name."""
        self._cached_installed_here = cache(self._installed_here)
        self._cached_workers = cache(store.workers.ask_for_packages)
        self._cached_listing = cache(self._listing)

    def changes(self, spec: Spec, imported: Imported) -> list[str]:
        """Return a phrase for each difference that the job would meet in what the run imported."""
        if spec.options.image:
            digest = self._prospect.image if self._prospect else spec.image_digest
            if digest is None:
                return ["only a node that has the image can compare its digest"]
            return [] if digest == imported.image else ["the image had another digest"]
        changes = self._changes_to_own_python(spec, imported)
        request = spec.environment
        if imported.editables and imported.editables != (request and request.editables):
            changes.append("an editable install outside the project changed")
        for folder, pins in imported.elsewhere.items():
            now = pins_in(folder, self._home, imported.modules)
            earlier = dict.fromkeys(now, _ABSENT) | pins
            changes += (f"{change} in {folder}" for change in _other_pins(earlier, now))
        return list(dict.fromkeys(changes))

    def changes_to_listing(self, spec: Spec, listing: str | None) -> list[str]:
        """Compare an entry of Jobyard 0.1, which has only the versions of all packages."""
        versions = self._cached_listing(listing) if listing else None
        if versions is None:
            return ["its packages were not recorded"]
        if self._prospect:
            environment = self._prospect.environment
        elif spec.options.names_environment:
            environment = self._requested(spec)
        else:
            environment = self._cached_installed_here(spec.origin.interpreter)
        if environment is None:
            return [_UNKNOWN]
        now = environment.versions
        return list(_other_pins({name: versions[name] for name in versions if name in now}, now))

    def _changes_to_own_python(self, spec: Spec, imported: Imported) -> list[str]:
        """Compare a run with what the job would get. Without a worker, go by what the run got."""
        would_fall_back = spec.options.environment is None and imported.source is Source.DEFAULT
        if self._prospect:
            changes = differences(imported, self._prospect.environment)
            fits_request = would_fall_back and not differences(imported, self._requested(spec))
            return [] if fits_request else changes
        if spec.options.names_environment or would_fall_back:
            return differences(imported, self._requested(spec))

        interpreter = spec.origin.interpreter
        nodes_lack_interpreter = (
            imported.source is Source.WORKER and imported.interpreter == interpreter
        )
        changes = []
        if not nodes_lack_interpreter:
            changes = differences(imported, self._cached_installed_here(interpreter))
        if changes or imported.source is Source.SUBMITTER:
            return changes
        return self._changes_on_nearest_worker(spec, imported)

    def _changes_on_nearest_worker(self, spec: Spec, imported: Imported) -> list[str]:
        """Return the differences on the worker that has the fewest, or none without a worker.

        Any worker may take the job, so one that fits is enough.
        """

        def environment_on(worker: WorkerInfo) -> Environment | None:
            if spec.options.environment is None and worker.default_environment == MINE:
                return self._requested(spec)
            return self._stored(worker.packages) if worker.packages else None

        workers = self._cached_workers(spec.options.queue)
        changes = (differences(imported, environment_on(worker)) for worker in workers)
        return min(changes, key=len, default=[])

    def _requested(self, spec: Spec) -> Environment | None:
        request = spec.environment
        return self._stored(request.name) if request and not request.problem else None

    def _installed_here(self, interpreter: str) -> Environment | None:
        installation = find_installation(interpreter, self._home)
        return installation.environment if installation else None

    def _stored(self, name: str) -> Environment | None:
        return self.environments.get(name) or self._store.blobs.find_environment(name)

    def _listing(self, blob: str) -> dict[str, str] | None:
        try:
            versions = decode(self._store.blobs.get(blob), dict[str, str])
        except FileUnavailable:
            return None
        return {normalized(name): version for name, version in versions.items()}


def differences(imported: Imported, environment: Environment | None) -> list[str]:
    """Return a phrase for each way in which an environment differs from what a run imported."""
    if not imported.python:
        return []
    if environment is None:
        return [_UNKNOWN]
    changes = [f"Python was {imported.python}"] if imported.python != environment.python else []
    would_use = providers(environment.packages, imported.modules)
    changes += _other_pins(dict.fromkeys(would_use, _ABSENT) | imported.packages, environment.pins)
    return changes


def _other_pins(earlier: Mapping[str, str], now: Mapping[str, str]) -> Iterator[str]:
    return (f"{name} was {pin}" for name, pin in earlier.items() if now.get(name) != pin)
