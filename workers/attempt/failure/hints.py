"""Says what might fix a failure, from the end of the job's output."""

import os
import re
import socket
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tasks_pkg.model.spec import Origin
from tasks_pkg.model.values.paths import folders_of, relative_to
from tasks_pkg.project import exclusions

_MISSING_MODULE = re.compile(r"No module named '?([\w.]+)")
_MISSING_NAME = re.compile(r"cannot import name '(\w+)' from [a-z ]*'([\w.]+)'")
_MISSING_FILE = re.compile(
    r"no such file|not ?found|not exist|can(no|')t (open|find)|failed to open", re.IGNORECASE
)
_NO_SUCH_FILE = re.compile(r"No such file|FileNotFoundError|can't cd to|not exist")
"""Unlike "not found", these are not said of a URL's path."""
_MISSING_PROGRAM = re.compile(r"^/bin/sh: .*not found$", re.MULTILINE)
_MISSING_REPOSITORY = re.compile(r"not a git repository|InvalidGitRepositoryError", re.IGNORECASE)
_FAILED_GIT_QUERY = re.compile(r"Command '.*\bgit\b.*\b(rev-parse|describe)\b.*exit status 128")
_POSSIBLE_PATH = re.compile(r"(?<![\w:/])[^\s'\"`:,()\[\]]+")
_MOUNT_IT = "Mount or copy it there, or send the job to a queue whose nodes have it."
_NO_GIT = (
    "A job's copy of the project has no .git folder. Read the commit from $JOBYARD_COMMIT, or "
    "submit with in_place=True (--in-place)."
)


@dataclass(frozen=True)
class Advisor:
    """Gives advice on the failures of one job."""

    origin: Origin
    interpreter: str
    root: str
    """The job's copy of the project."""
    left_out: Mapping[str, str]
    """The reason for each path of the project that was not shipped."""

    def hints(self, output: str) -> list[str]:
        """Return the likely cause of the failure that ends `output` with its fix, if any."""
        host = socket.gethostname()
        if path := self._left_out_path(output):
            return [exclusions.say_not_shipped(path, self.left_out[path], self.origin.folder)]
        if module := _MISSING_MODULE.search(output):
            return [f"Install {module[1]!r} for {self.interpreter} on {host}."]
        lacks_git = _MISSING_REPOSITORY.search(output) or _FAILED_GIT_QUERY.search(output)
        if lacks_git and self.origin.snapshot:
            return [_NO_GIT]
        if _MISSING_PROGRAM.search(output):
            return [f"Install that program on {host}, or give its full path."]
        for word in _paths_in(output, _NO_SUCH_FILE):
            if hint := self._for_outside_path(word, host):
                return [hint]
        return []

    def blames_snapshot(self, output: str) -> bool:
        """Return whether the job missed a module that was left out, as it would on any node."""
        return any(exclusions.module_files([self._left_out_path(output) or ""]))

    def _left_out_path(self, output: str) -> str | None:
        """Return the file or folder that the job has missed, if it was left out."""
        paths = {
            path: reason
            for path, reason in self.left_out.items()
            if exclusions.link_target(reason) is None
        }
        if module := self._left_out_module(output):
            return module
        for word in _paths_in(output, _MISSING_FILE):
            name = relative_to(self._absolute(word), self.root) or self._in_lacking_project(word)
            if name and (path := exclusions.left_out_as(name, paths)):
                return path
        return None

    def _left_out_module(self, output: str) -> str | None:
        modules = _MISSING_MODULE.findall(output)
        modules += [f"{package}.{name}" for name, package in _MISSING_NAME.findall(output)]
        paths = exclusions.withheld(self.left_out)
        files = {module: path for path, module in exclusions.module_files(paths)}
        for module in modules:
            tail = "/" + module.replace(".", "/")
            locations = set(self._editable_locations(module))
            for location, path in files.items():
                if location in locations or f"/{location}".endswith(tail):
                    return path
            # An ignored folder imports as an empty package, so the error names something in it.
            for folder in folders_of(tail[1:]):
                for import_path in (self.origin.folder, *self.origin.paths):
                    if (path := os.path.normpath(f"{import_path}/{folder}") + "/") in paths:
                        return path
        return None

    def _editable_locations(self, module: str) -> Iterator[str]:
        """Yield where in the project the editable installs would have a module."""
        for package, location in self.origin.modules.items():
            if f"{module}.".startswith(f"{package}."):
                yield os.path.normpath(location + module.removeprefix(package).replace(".", "/"))

    def _absolute(self, word: str) -> str:
        return os.path.normpath(os.path.join(self.root, self.origin.folder, word))

    def _in_lacking_project(self, word: str) -> str | None:
        """Return a path relative to the original project, if this node does not have that."""
        name = relative_to(self._absolute(word), self.origin.root)
        return name if name and not os.path.exists(self.origin.root) else None

    def _for_outside_path(self, word: str, host: str) -> str | None:
        """Return the hint for a missing path that is outside the copy, or leads out of it."""
        path = self._absolute(word)
        if name := relative_to(path, self.root):
            for link in folders_of(f"{name}/"):
                target = exclusions.link_target(self.left_out.get(link, ""))
                if target and not os.path.exists(target):
                    return f"{link} is a link to {target}, which {host} does not have. {_MOUNT_IT}"
            return None
        if os.path.lexists(path):
            return None
        # The copy is at the project's own path, below a folder of the worker's.
        top = self.root.removesuffix(self.origin.root)
        if top and (beside := relative_to(path, top)):
            return (
                f"/{beside} is outside the project, so it is not beside the job's copy. "
                "Use that absolute path, or put a link to it in the project."
            )
        if self._in_lacking_project(word):
            return f"{host} has no {self.origin.root}. Use a path relative to the working folder."
        if not os.path.isabs(word) or relative_to(path, self.origin.root):
            return None
        missing = next(part for part in folders_of(f"{path}/")[1:] if not os.path.lexists(part))
        return (
            f"{host} has no {missing}, and paths outside the project are not shipped. {_MOUNT_IT}"
        )


def _paths_in(output: str, complaint: re.Pattern[str]) -> list[str]:
    """Return the words that could be paths, in the lines that have a complaint."""
    lines = filter(complaint.search, output.splitlines())
    return [word.rstrip(".") or word for line in lines for word in _POSSIBLE_PATH.findall(line)]
