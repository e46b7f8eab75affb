"""Says what might fix a failure, from the end of the job's output."""

import glob
import os
import re
import socket
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tasks_pkg.model.places.paths import folders_of, relative_to
from tasks_pkg.model.spec import Origin
from tasks_pkg.project import exclusions
from tasks_pkg.project.ignores import JOBYARDIGNORE
from workers.attempt.failure.lacks import NO_SUCH_FILE

_MISSING_MODULE = re.compile(r"No module named '?([\w.]+)")
_MISSING_NAME = re.compile(r"cannot import name '(\w+)' from [a-z ]*'([\w.]+)'")
_EMPTY_PACKAGE = re.compile(r"cannot import name '\w+' from '([\w.]+)' \(unknown location\)")
_RUNNING_FILE = re.compile(r'File "([^"]+)", line')
_MISSING_FILE = re.compile(
    r"no such file|not ?found|not exist|can(no|')t (open|find)|failed to open", re.IGNORECASE
)
_MISSING_PROGRAM = re.compile(r"^/bin/sh: .*not found$", re.MULTILINE)
_MISSING_REPOSITORY = re.compile(r"not a git repository|InvalidGitRepositoryError", re.IGNORECASE)
_FAILED_GIT_QUERY = re.compile(r"Command '.*\bgit\b.*\b(rev-parse|describe)\b.*exit status 128")
_GIT_ELSEWHERE = re.compile(r"""(?:\s['"]?-C['",\s]+|--git-dir=|RepositoryError: )(/[^\s'",]*)""")
_POSSIBLE_PATH = re.compile(r"(?<![\w:/])[^\s'\"`:,()\[\]]+")
_MOUNT_IT = "Mount or copy it there, or send the job to a queue whose nodes have it."
_NO_GIT = (
    "If it ran git on the project: a job's copy has no .git folder. Read the commit from "
    "$JOBYARD_COMMIT, or submit with in_place=True (--in-place)."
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
    package_list: str | None = None
    """Where the job's packages come from, if it does not have the node's own."""

    def hints(self, output: str) -> list[str]:
        """Return the likely cause of the failure that ends `output` with its fix, if any."""
        host = socket.gethostname()
        module = _MISSING_MODULE.search(output) or _EMPTY_PACKAGE.search(output)
        install = f"{module[1]!r} for {self.interpreter} on {host}." if module else ""
        if path := self._left_out_path(output):
            hints = [
                exclusions.say_not_shipped(path, self.left_out[path]),
                exclusions.say_how_to_ship(path, self.origin.folder),
            ]
            if module and path.endswith("/") and not self._has_original(path):
                hints.append(f"If that folder holds no code, install {install}")
            return hints
        if module and self.package_list:
            return [f"Add the package that has {module[1]!r} to {self.package_list}."]
        if module:
            return [f"Install {install}"]
        if self._lacks_own_repository(output):
            return [_NO_GIT]
        if _MISSING_PROGRAM.search(output):
            return [f"Install that program on {host}, or give its full path."]
        for word in _paths_in(output, NO_SUCH_FILE):
            if hint := self._for_path_beside_link(word) or self._for_outside_path(word, host):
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
            if not (name and (path := exclusions.left_out_as(name, paths))):
                continue
            if not self._has_original(path) or self._is_only_in_original(name):
                return path
        return None

    def _has_original(self, name: str) -> bool:
        return os.path.lexists(f"{self.origin.root}/{name}")

    def _is_only_in_original(self, name: str) -> bool:
        """Return whether the original has a path, or its folder, where the copy has not."""
        folder = os.path.dirname(name)
        lacks_folder = not os.path.isdir(f"{self.root}/{folder}")
        return self._has_original(name) or (lacks_folder and self._has_original(folder))

    def _lacks_own_repository(self, output: str) -> bool:
        """Return whether git found no repository, and nothing says that it looked elsewhere."""
        has_failed = _MISSING_REPOSITORY.search(output) or _FAILED_GIT_QUERY.search(output)
        is_own = all(relative_to(path, self.root) for path in _GIT_ELSEWHERE.findall(output))
        return bool(has_failed and is_own and self.origin.snapshot)

    def _left_out_module(self, output: str) -> str | None:
        modules = _MISSING_MODULE.findall(output)
        modules += [f"{package}.{name}" for name, package in _MISSING_NAME.findall(output)]
        paths = exclusions.withheld(self.left_out)
        files = {module: path for path, module in exclusions.module_files(paths)}
        scripts = (
            relative_to(self._absolute(file), self.root) for file in _RUNNING_FILE.findall(output)
        )
        import_paths = [self.origin.folder, *self.origin.paths]
        import_paths += [os.path.dirname(script) or "." for script in scripts if script]
        for module in modules:
            tail = module.replace(".", "/")
            locations = {os.path.normpath(f"{folder}/{tail}") for folder in import_paths}
            locations.update(self._editable_locations(module))
            for location, path in files.items():
                # The job may have added to its import path, and a dotted name is no coincidence.
                if location in locations or ("/" in tail and location.endswith(f"/{tail}")):
                    return path
            # An ignored folder imports as an empty package, so the error names something in it.
            for folder in folders_of(tail):
                for import_path in import_paths:
                    path = os.path.normpath(f"{import_path}/{folder}") + "/"
                    if path in paths and self._may_provide(path, f"{import_path}/{tail}"):
                        return path
        return None

    def _may_provide(self, folder: str, location: str) -> bool:
        """Return whether a left-out folder may have a module. One of logs, as of wandb, has not."""
        if not self._has_original(folder) or self._has_original(f"{folder}__init__.py"):
            return True
        stem = glob.escape(f"{self.origin.root}/{location}")
        return any(glob.glob(stem + end) for end in ("/", ".py", ".*so"))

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

    def _for_path_beside_link(self, word: str) -> str | None:
        """Return the hint for a path that leads somewhere only from a copied link's original."""
        path = self._absolute(word)
        if os.path.lexists(path) or not (os.path.isabs(word) or ".." in word.split("/")):
            return None
        for link, original in self.origin.copied_links.items():
            meant = os.path.normpath(f"{original}/{os.path.relpath(path, f'{self.root}/{link}')}")
            if meant != path and os.path.lexists(meant) and not relative_to(meant, original):
                return (
                    f"{link} was shipped as a copy, so {meant} is not beside it. To keep it a "
                    f"link, add the line /{link}/ to {JOBYARDIGNORE}."
                )
        return None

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
