"""Decides whether a job that no node could run would do better with its submitter's packages."""

import os
import re

from tasks_pkg.environments.installed.distributions import normalized
from tasks_pkg.model.environment import MINE, Environment, EnvironmentRequest, providers
from tasks_pkg.model.spec import Spec
from tasks_pkg.store.blobs.blobs import Blobs
from workers.attempt.failure import lacks
from workers.launchers.launcher import Provided

_MODULE = re.compile(rf"(?:{lacks.NO_MODULE}|No module named '?)(\w+)")
_QUOTED_NAME = re.compile(r"""['"`](\w+)""")
_PROGRAM = re.compile(rf"(?:{lacks.NO_PROGRAM}|Cannot run ')([^\s']+)")
_OTHER_PYTHON = "was compiled by Python"


def request_that_has(
    lack: str, error: str, spec: Spec, provided: Provided | None, blobs: Blobs
) -> EnvironmentRequest | None:
    """Return the job's request if that has what the node lacks, even if it cannot be built.

    `error` is the end of what the job has said of its failure.
    """
    request = spec.environment
    if not (request and provided and provided.environment) or provided.has_request:
        return None
    if (wanted := blobs.find_environment(request.name)) is None:
        return None
    modules = _missing_modules(lack, error)
    has_editables = provided.interpreter == spec.origin.interpreter
    if not (has_editables or modules.isdisjoint(request.editable_modules)):
        return request
    if modules:
        # A script's block does not say which modules its packages have.
        has_it = request.label != MINE or bool(providers(wanted.packages, modules))
    else:
        has_it = _has_other_lack(wanted, lack, error, spec)
    return request if has_it and not wanted.has_same_packages(provided.environment) else None


def _missing_modules(lack: str, error: str) -> set[str]:
    """Return the modules that may be missing. A library may raise an ImportError of its own."""
    if lack.startswith(lacks.NO_IMPORT):
        return {*_QUOTED_NAME.findall(lack), *_MODULE.findall(error)}
    return set(_MODULE.findall(lack))


def _has_other_lack(wanted: Environment, lack: str, error: str, spec: Spec) -> bool:
    if lack.startswith(lacks.NO_PACKAGE):
        return normalized(lack.removeprefix(lacks.NO_PACKAGE)) in wanted.packages
    if program := _PROGRAM.search(f"{lack} {error}"):
        folder, name = os.path.split(program[1])
        is_submitters = folder == os.path.dirname(spec.origin.interpreter)
        is_on_path = not folder and name in (*wanted.programs, f"python{wanted.python}")
        return is_submitters or is_on_path
    return _OTHER_PYTHON in lack
