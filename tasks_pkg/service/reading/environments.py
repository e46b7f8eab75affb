"""Reads the environment that a job ran with, or else the one that it asks for."""

import sysconfig
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from tasks_pkg.environments.pytorch import needs_shipping
from tasks_pkg.model.environment import (
    NODE,
    ORIGINAL,
    Environment,
    EnvironmentRequest,
    Package,
    RanWith,
    Source,
)
from tasks_pkg.model.errors import FileUnavailable, InvalidInput, NotFound
from tasks_pkg.model.places.paths import below
from tasks_pkg.model.record import Record
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import outputs


class JobEnvironment(NamedTuple):
    """Holds what is known of a job's environment."""

    label: str | None
    """One of "mine", "node" and "original", or a path or an image's name, if that is known."""
    environment: Environment | None = None
    image_digest: str | None = None


def read_environment(connection: Connection, record: Record) -> JobEnvironment:
    spec, ran_with = record.spec, _ran_with(connection, record)
    if image := spec.options.image:
        return JobEnvironment(image, image_digest=ran_with.image if ran_with else spec.image_digest)
    label: str | None = NODE
    name = ran_with.name if ran_with else None
    if ran_with:
        is_built = ran_with.source in (Source.NAMED, Source.DEFAULT)
    else:
        is_built = spec.options.names_environment or bool(record.state.falls_back_for)
    if spec.environment and is_built:
        label, name = spec.environment.label, name or spec.environment.name
    elif spec.environment and not (ran_with or spec.options.environment):
        label = None
    blobs = connection.store.blobs
    try:
        environment = blobs.environment(name) if name else None
        requested = blobs.environment(spec.environment.name) if spec.environment else None
    except FileUnavailable:
        return JobEnvironment(label)
    # Of two that are alike, the request also says where its local packages are in the pool.
    is_alike = environment and requested and environment.has_same_packages(requested)
    return JobEnvironment(label, requested if is_alike else environment)


def original_request(connection: Connection, record: Record) -> EnvironmentRequest:
    """Return the request for the environment that a job ran with, for a clone of it."""
    request, environment = record.spec.environment, _whole_environment(connection, record)
    for name, package in environment.packages.items():
        if needs_shipping(name, package) and not package.wheel:
            raise InvalidInput(
                f"Job {record.state.id} ran with {name}, which was installed from a path, and is "
                'not in the pool. Clone it with environment="node" or a lock file.'
            )
    if request and request.name == environment.name:
        return structs.replace(request, label=ORIGINAL)
    connection.store.blobs.put_missing({environment.name: environment.encoded})
    wheels = tuple(package.blob for package in environment.packages.values() if package.wheel)
    own = request or EnvironmentRequest(environment.name, environment.python)
    return EnvironmentRequest(
        environment.name, environment.python, ORIGINAL, wheels, own.editables, own.editable_modules
    )


def lock_file(
    connection: Connection, record: Record, to: Path | None, *, has_editables: bool = False
) -> str:
    """Return a job's environment as a requirements file.

    With `to`, write that file, and put any wheels that were shipped in a folder beside it.
    `has_editables` says that the caller writes the code of editable installs itself.
    """
    from tasks_pkg.environments.declared.requirements import lock_text  # It is slow to import.

    environment = _whole_environment(connection, record)
    wheels = f"{to.stem if to else 'requirements'}-wheels"
    text = lock_text(environment, f"./{wheels}")
    request = record.spec.environment
    if request and (request.paths or request.editables) and not has_editables:
        connection.say_once("It leaves out the code of editable installs and of projects by path.")
    shipped = [package for package in environment.packages.values() if package.wheel]
    if to is None:
        if shipped:
            connection.say_once("It lists wheels that only the pool has. Give a file to get them.")
        return text
    try:
        for package in shipped:
            (to.parent / wheels).mkdir(exist_ok=True)
            data = connection.store.blobs.get(package.blob)
            below(to.parent / wheels, package.wheel).write_bytes(data)
        to.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InvalidInput(f"Cannot write {error.filename}: {error.strerror}.") from None
    return text


def _ran_with(connection: Connection, record: Record) -> RanWith | None:
    output = record.state.output
    return connection.store.outputs.environment(output) if output else None


def _whole_environment(connection: Connection, record: Record) -> Environment:
    """Return a job's environment, or raise. Jobyard 0.1 recorded only versions, and no Python."""
    job, found = record.state.id, read_environment(connection, record)
    if record.spec.options.image:
        raise NotFound(f"Job {job} has the image {found.label}, whose packages are not known.")
    if found.environment:
        return found.environment
    versions = outputs.packages(connection, record)
    if not versions:
        raise NotFound(f"The packages of job {job} will be known once it has completed or failed.")
    python = getattr(record.spec.target, "python", None) or sysconfig.get_python_version()
    packages = {name: Package(version) for name, version in versions.items() if name != "jobyard"}
    return Environment(python, packages)
