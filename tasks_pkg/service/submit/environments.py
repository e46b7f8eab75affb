"""Works out which environment to build for each job, and ships what a node needs for that."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from msgspec import structs

from tasks_pkg.environments import pytorch
from tasks_pkg.environments.capture import Captured, capture, pack_for_shipping
from tasks_pkg.environments.declared.script_blocks import block_of
from tasks_pkg.environments.editables import snapshot_editables
from tasks_pkg.environments.images import find_digest
from tasks_pkg.environments.installed.distributions import EDITABLE
from tasks_pkg.environments.installed.installation import (
    Installation,
    find_installation,
    own_installation,
)
from tasks_pkg.files.progress import OnProgress
from tasks_pkg.model.environment import (
    MINE,
    NODE,
    ORIGINAL,
    Environment,
    EnvironmentRequest,
    Package,
)
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import Options
from tasks_pkg.model.places.paths import to_posix
from tasks_pkg.model.spec import Command, Function
from tasks_pkg.model.values import limits
from tasks_pkg.project.snapshot import Snapshot
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.submit.code_bundle import CodeBundle, ship_snapshot

_OLDEST_FOR_FUNCTIONS = 3, 11
_BUILD_FILES = "meson.build", "CMakeLists.txt", "Cargo.toml"


class Environments:
    """Makes the environment requests of one submission, each only once."""

    def __init__(self, connection: Connection, code: CodeBundle) -> None:
        self._connection = connection
        self._settings = connection.settings
        self._code = code
        self.interpreter = code.origin.interpreter
        """The Python whose packages are "mine"."""
        self.inherited: EnvironmentRequest | None = None
        """If it is set, every job gets this request. That is how a clone keeps its parent's."""
        self.known: dict[str, Environment] = {}
        """The environments of the requests so far, by name."""
        self._blobs: dict[str, bytes] = {}
        self._snapshots: list[Snapshot] = []
        self._cached_request = cache(self._request)
        self._cached_has_block = cache(self._has_block)
        self.image_digest = cache(self._image_digest)

    def request_for(
        self, target: Function | Command, options: Options
    ) -> EnvironmentRequest | None:
        """Return a job's request. If the job names an environment, that must be fit to build."""
        if options.image:
            return None
        if options.environment == ORIGINAL and not self.inherited:
            raise InvalidInput('Only a clone has an "original" environment. Did you mean "mine"?')
        named = options.names_environment
        label = options.environment or self._script_with_block(target)
        request = self.inherited or self._cached_request(label or MINE)
        problem = request.problem or self._misfit(request, target, options)
        if problem and named:
            raise InvalidInput(problem)
        return structs.replace(request, problem=problem)

    def ship(self, on_progress: OnProgress | None = None) -> set[str]:
        """Upload what the pool lacks of the requests so far, and return their blobs' names."""
        blobs = self._connection.store.blobs
        for snapshot in self._snapshots:
            ship_snapshot(blobs, snapshot, on_progress)
        blobs.put_missing(self._blobs, on_progress=on_progress)
        names, self._snapshots, self._blobs = set(self._blobs), [], {}
        return names

    def _image_digest(self, image: str) -> str | None:
        return find_digest(image, self._settings.home)

    def _script_with_block(self, target: Function | Command) -> str | None:
        """Return the script that a command runs, if that declares its own dependencies."""
        if not isinstance(target, Command):
            return None
        words: Iterable[str] = target.line
        if isinstance(target.line, str):
            words = re.split(r"""[\s;&|()"']+""", target.line)
        script = next((word for word in words if word.endswith(".py") or word[:2] == "./"), None)
        return script if script and self._cached_has_block(script) else None

    def _has_block(self, script: str) -> bool:
        with contextlib.suppress(OSError):
            if os.path.isfile(script) and os.path.getsize(script) < limits.LOCK_FILE:
                return block_of(Path(script).read_bytes()) is not None
        return False

    def _misfit(
        self, request: EnvironmentRequest, target: Function | Command, options: Options
    ) -> str | None:
        """Return why an environment does not suit this job, or None."""
        if options.need.gpus and request.problem_on_gpu:
            return request.problem_on_gpu
        if isinstance(target, Command):
            return None
        if target.python not in (None, request.python):
            return (
                f"{target.name}() was compiled by Python {target.python}, and the environment "
                f"{request.label} has Python {request.python}. Submit it from that version, or "
                "move it to a module."
            )
        if tuple(map(int, request.python.split("."))) < _OLDEST_FOR_FUNCTIONS:
            return (
                f"The environment {request.label} has Python {request.python}, and a function "
                "needs 3.11 or newer. Run it as a command."
            )
        return None

    def _request(self, label: str) -> EnvironmentRequest:
        """Return the request for "mine", "node" or a file, with the problem if there is one."""
        home = self._settings.home
        # A clone's parent may have been submitted from another machine.
        installation = find_installation(self.interpreter, home) or own_installation(home)
        # This ships nothing, and is still of use for a node to compare itself with.
        as_installed = Captured(installation.environment, {})
        if label == NODE:
            return self._record(MINE, as_installed)
        try:
            if label == MINE:
                return self._add(label, capture(installation, self._settings))
            return self._from_file(label, installation)
        except InvalidInput as error:
            problem = str(error)
        except Exception as error:  # noqa: BLE001 - a job that needs no build must be submitted
            problem = f"The environment {label} cannot be read: {type(error).__name__}: {error}"
        return structs.replace(self._record(MINE, as_installed), problem=problem)

    def _from_file(self, path: str, installation: Installation) -> EnvironmentRequest:
        # It is slow to import.
        from tasks_pkg.environments.declared.lock_files import read_lock_file

        listing = read_lock_file(path, installation.python, self._settings)
        packages, wheels, import_paths = dict(listing.packages), {}, []
        for local in listing.paths:
            found = _local_packages(path, local, installation)
            for name, (package, wheel) in found.items():
                packages[name], wheels[package.blob] = package, wheel
            if os.path.isdir(local):
                import_paths.append(f"{local}/src" if os.path.isdir(f"{local}/src") else local)
        environment = Environment(
            listing.python,
            dict(sorted(packages.items())),
            indexes=tuple(listing.indexes),
            find_links=tuple(listing.find_links),
        )
        request = self._add(path, Captured(environment, wheels), import_paths)
        return structs.replace(request, problem_on_gpu=None) if listing.asks_for_cpu else request

    def _add(
        self, label: str, captured: Captured, import_paths: Iterable[str] = ()
    ) -> EnvironmentRequest:
        """Make a request, with the local code that goes with its packages."""
        project = self._code.snapshot
        paths = tuple((project and project.place_of(path)) or path for path in import_paths)
        request = structs.replace(self._record(label, captured), paths=tuple(map(to_posix, paths)))
        if project is None:  # A job that runs in place finds all its code where it is.
            return request
        snapshot, modules = snapshot_editables(self._code.origin, paths)
        if snapshot is None:
            return request
        self._snapshots.append(snapshot)
        return structs.replace(request, editables=snapshot.digest, editable_modules=modules)

    def _record(self, label: str, captured: Captured) -> EnvironmentRequest:
        environment = captured.environment
        self.known[environment.name] = environment
        self._blobs |= {**captured.wheels, environment.name: environment.encoded}
        return EnvironmentRequest(
            environment.name,
            environment.python,
            label,
            wheels=tuple(captured.wheels),
            problem_on_gpu=pytorch.problem_on_gpu(environment),
        )


def _local_packages(
    lock_file: str, path: str, installation: Installation
) -> dict[str, tuple[Package, bytes]]:
    """Return the wheel to ship for a path that a lock file lists, if any, by its package's name."""
    from packaging.utils import InvalidWheelFilename, parse_wheel_filename

    from tasks_pkg.environments.wheels import too_large

    if os.path.isdir(path) and not any(os.path.exists(f"{path}/{name}") for name in _BUILD_FILES):
        # A project's code goes by path. Its version and entry points come from an install here.
        return {
            name: pack_for_shipping(name, found, installation)
            for name, found in installation.distributions.items()
            if found.package.build == EDITABLE and os.path.realpath(found.project) == path
        }
    try:
        name, version, _, _ = parse_wheel_filename(file_name := os.path.basename(path))
        if (size := os.path.getsize(path)) > limits.LOCAL_PACKAGE:
            raise too_large(name, size)
        data = Path(path).read_bytes()
    except (InvalidWheelFilename, OSError):
        raise InvalidInput(
            f"{lock_file} lists {path}, which is neither a wheel nor a project in plain Python. "
            "Build a wheel of it and list that, or list its git URL."
        ) from None
    blob = hashlib.sha256(data).hexdigest()
    return {name: (Package(str(version), blob[:12], wheel=file_name, blob=blob), data)}
