"""Installs an environment's exact list. Nothing is resolved here."""

import os
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from tasks_pkg.environments import pytorch, uv
from tasks_pkg.environments.declared.requirements import lines_for
from tasks_pkg.environments.installed.conda import SUBDIRS
from tasks_pkg.environments.installed.distributions import metadata_names
from tasks_pkg.model.codec import encode
from tasks_pkg.model.environment import Environment
from tasks_pkg.model.places.paths import below
from tasks_pkg.model.values.units import counted, show_duration
from tasks_pkg.settings import Settings
from tasks_pkg.store.blobs.blobs import Blobs
from workers.environments.builder import Builder, BuildFailed, Finished
from workers.environments.folders import PERMANENT, BuiltFolders

_CONDA_INSTALL = str(Path(__file__).with_name("conda_install.py"))


def interpreter_in(prefix: Path) -> str:
    return f"{prefix}/bin/python"


def fingerprint(environment: Environment, prefix: Path) -> str:
    """Return text that changes if a built environment's packages do, or if its Python goes."""
    names = metadata_names(f"{prefix}/lib/python{environment.python}/site-packages")
    return "\n".join([*names, str(os.path.exists(interpreter_in(prefix)))])


class Installer:
    """Builds one environment for one attempt."""

    def __init__(
        self,
        environment: Environment,
        builder: Builder,
        folders: BuiltFolders,
        blobs: Blobs,
        settings: Settings,
    ) -> None:
        self._environment = environment
        self._builder = builder
        self._folders = folders
        self._blobs = blobs
        self._settings = settings

    def build(self, prefix: Path) -> None:
        environment, began = self._environment, time.monotonic()
        packages = counted(len(environment.packages), "package")
        self._builder.note(f"Building its environment: Python {environment.python}, {packages}.")
        with tempfile.TemporaryDirectory(dir=prefix.parent) as scratch:
            if environment.conda:
                self._create_with_conda(prefix, Path(scratch))
            else:
                arguments = ["--quiet", "--no-project", "--python", self._python(), str(prefix)]
                _check(self._uv("venv", *arguments), "uv")
            self._install_packages(prefix, Path(scratch))
        self._builder.note(f"Built its environment in {show_duration(time.monotonic() - began)}.")

    def _python(self) -> str:
        """Return a Python of the right version: the worker's, the node's, or conda-forge's."""
        version = self._environment.python
        if version == sysconfig.get_python_version():
            return sys.executable
        arguments = ["--quiet", "--system", "--no-project", f"cpython@{version}"]
        found = self._uv("python", "find", *arguments, quiet=True)
        if found.code == 0:
            return found.output.strip().splitlines()[-1]

        def fetch(prefix: Path) -> None:
            self._builder.note(f"The node has no Python {version}. Fetching conda-forge's.")
            _check(self._conda(prefix, f"python {version}.*"), f"Fetching Python {version}, conda")

        with self._folders.use(f"{PERMANENT}{version}", self._builder, fetch) as prefix:
            return interpreter_in(prefix)

    def _create_with_conda(self, prefix: Path, scratch: Path) -> None:
        ours = SUBDIRS.get(os.uname().machine)
        for record in self._environment.conda:
            if record["subdir"] not in (ours, "noarch"):
                raise BuildFailed(
                    f"Its conda packages are for {record['subdir']}, and the node is {ours}."
                )
        (records := scratch / "conda.json").write_bytes(encode(self._environment.conda))
        _check(self._conda(prefix, str(records)), "conda")

    def _install_packages(self, prefix: Path, scratch: Path) -> None:
        environment = self._environment
        for package in environment.packages.values():
            if package.wheel:
                with open(below(scratch, package.wheel), "wb") as file:
                    file.writelines(self._blobs.read(package.blob))
        if not (lines := list(lines_for(environment.packages, scratch.as_uri()))):
            return
        text = "\n".join([*self._sources_of_file(), *lines])
        (listing := scratch / "requirements.txt").write_text(text)
        arguments = ["pip", "install", "--no-deps", "--python", interpreter_in(prefix)]
        arguments += ["--requirements", str(listing), *uv.source_flags(self._settings)]
        finished = self._uv(*arguments)
        # The node's own indexes come first, since it may have a mirror and no other way out.
        if finished.code and not self._settings.wheels and (backend := pytorch.backend_in(text)):
            self._builder.note(f"Trying again, with PyTorch's own index for {backend}.")
            finished = self._uv(*arguments, "--torch-backend", backend)
        _check(finished, "uv")

    def _sources_of_file(self) -> list[str]:
        """Return the lines for the indexes that a lock file names, and that the node may reach."""
        if self._settings.wheels:
            return []
        indexes = filter(uv.is_reachable, self._environment.indexes)
        links = filter(uv.is_reachable, self._environment.find_links)
        return [
            *(f"--extra-index-url {url}" for url in indexes),
            *(f"--find-links {url}" for url in links),
        ]

    def _uv(self, *arguments: str, quiet: bool = False) -> Finished:
        # Files are linked from the cache, which must therefore be on the environments' filesystem.
        variables = uv.variables() | {"UV_CACHE_DIR": str(self._folders.cache / "uv")}
        return self._builder.run([uv.program(), *arguments], variables, quiet=quiet)

    def _conda(self, prefix: Path, what: str) -> Finished:
        cache = str(self._folders.cache / "conda")
        command = [sys.executable, "-P", _CONDA_INSTALL, str(prefix), cache, what]
        return self._builder.run(command, os.environ)


def _check(finished: Finished, tool: str) -> None:
    if finished.code:
        error = uv.error_in(finished.output)
        raise BuildFailed(f"Its environment could not be built. {tool} says: {error}")
