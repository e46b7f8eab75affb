"""Decides whether a job that no node could run would do better with its submitter's packages."""

import os
import re

from tasks_pkg.environments.installed.distributions import normalized
from tasks_pkg.model.environment import MINE, Environment, EnvironmentRequest
from tasks_pkg.model.errors import FileUnavailable
from tasks_pkg.model.spec import Spec
from tasks_pkg.store.blobs.blobs import Blobs
from workers.attempt.failure.lacks import NO_MODULE, NO_PACKAGE, NO_PROGRAM
from workers.launchers.launcher import Provided

_MODULE = re.compile(rf"{NO_MODULE}(\w+)|cannot import name '\w+' from [a-z ]*'(\w+)")
_PACKAGE = re.compile(rf"{NO_PACKAGE}(\S+)")
_PROGRAM = re.compile(rf"{NO_PROGRAM}(\S+)|Cannot run '([^']+)'")
_OTHER_PYTHON = "was compiled by Python"


def request_that_has(
    lack: str, spec: Spec, provided: Provided | None, blobs: Blobs
) -> EnvironmentRequest | None:
    """Return the job's request if that has what the node lacks, even if it cannot be built."""
    request = spec.environment
    if not (request and provided and provided.environment) or provided.has_request:
        return None
    try:
        wanted = blobs.environment(request.name)
    except FileUnavailable:
        return None
    if module := _first_group(_MODULE, lack):
        if module in request.editable_modules and provided.interpreter != spec.origin.interpreter:
            return request
        # A script's block does not say which modules its packages have.
        has_it = request.label != MINE or wanted.provides(module)
    else:
        has_it = _has_other_lack(wanted, lack, spec)
    return request if has_it and not wanted.has_same_packages(provided.environment) else None


def _has_other_lack(wanted: Environment, lack: str, spec: Spec) -> bool:
    if package := _first_group(_PACKAGE, lack):
        return normalized(package) in wanted.packages
    if program := _first_group(_PROGRAM, lack):
        folder, name = os.path.split(program)
        is_submitters = folder == os.path.dirname(spec.origin.interpreter)
        return is_submitters or (not folder and name in wanted.programs)
    return _OTHER_PYTHON in lack


def _first_group(pattern: re.Pattern[str], text: str) -> str | None:
    match = pattern.search(text)
    return match and next(filter(None, match.groups()))
