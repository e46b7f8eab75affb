"""Reads the batch files of hyperctl, the job scheduler of Hypernets."""

import os
from collections.abc import Mapping
from typing import Any

from tasks_pkg.batchfile.reader import BatchPlan, Reader
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import named
from tasks_pkg.model.options.parsers import paths
from tasks_pkg.model.sweeps.points import Point, check_points
from tasks_pkg.model.targets.commands import check_line, has_placeholder
from tasks_pkg.model.values.documents import Document

_IGNORED = {
    "backend": "The pool's workers run the jobs. Choose them with --queue.",
    "scheduler": "The pool schedules the jobs.",
    "server": "Jobyard starts no server for a batch.",
    "version": "It is hyperctl's own.",
    "working_dir": "Each job runs in its own copy of the project.",
    "resource": "Ask for resources with --cpus, --memory and --gpus.",
    "command": "All jobs run job_command.",
}
_FOLDERS = {"HYPERCTL_JOB_DATA_DIR": ".", "HYPERCTL_JOB_WORKING_DIR": "."}


def is_hyperctl(root: Mapping[str, Any]) -> bool:
    return "job_command" in root or "jobs" in root


def hyperctl_plan(document: Document) -> BatchPlan:
    return _HyperctlReader(document).plan()


class _HyperctlReader(Reader):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._assets: list[str] = []

    def plan(self) -> BatchPlan:
        root = self.document.value
        self.warn_of_other_keys(root, ["name", "job_command", "jobs"], _IGNORED)
        with self.at("job_command"):
            command = check_line(root["job_command"]) if "job_command" in root else None
        with self.at("jobs"):
            if not isinstance(jobs := root.get("jobs"), list):
                raise InvalidInput("jobs must be a list, with a mapping for each job.")
            points = check_points([self._point(job, index) for index, job in enumerate(jobs)])

        options = self.options({"name": root["name"]} if "name" in root else {}, ())
        options |= {"flags": False, "env": _FOLDERS}
        if self._assets:
            options["inputs"] = self._assets
            self._warn_of_assets()
        names = {name for point in points for name in point.params}
        if command and not all(has_placeholder(command, name) for name in names):
            self.warnings.append(
                "The jobs find their params in $JOBYARD_PARAMS, as JSON. "
                "hyperctl.get_job_params() needs hyperctl's server, and does not work here."
            )
        return BatchPlan(command, options, points, self.warnings)

    def _point(self, given: Any, index: int) -> Point:
        with self.at("jobs", index):
            job = named(given, "A job")
            self.warn_of_other_keys(job, ["name", "params", "assets"], _IGNORED)
            self._assets += paths(job.get("assets") or [], "assets")
            options = self.options({"name": job.get("name")}, ("jobs", index))
            if options["name"]:
                options["env"] = {"HYPERCTL_JOB_NAME": options["name"]}
            return Point(named(job.get("params") or {}, "params"), **options)

    def _warn_of_assets(self) -> None:
        warning = "Every job gets all the assets, at their own paths and not in resources/."
        if any(map(os.path.isabs, self._assets)):
            warning += " One outside the project is not shipped, so the nodes must have it."
        self.warnings.append(warning)
