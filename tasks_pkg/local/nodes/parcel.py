"""Gathers what a node needs before it can install anything: Jobyard, uv and perhaps Python."""

import os
import subprocess
import sys
import sysconfig
import tarfile
from importlib.metadata import version
from pathlib import Path
from typing import IO, NamedTuple

import platformdirs

from tasks_pkg.environments import uv
from tasks_pkg.environments.installed.conda import SUBDIRS
from tasks_pkg.local.nodes.account import NodeError
from tasks_pkg.local.nodes.build import Build
from tasks_pkg.local.nodes.on_node.folder import LIBRARY, PINS, UV, WHEEL_FOLDER
from tasks_pkg.model.values.text import last_line, one_line

PYTHON = "python"
"""The folder in a parcel that has Python."""
PYTHON_VERSION = sysconfig.get_python_version()
"""A node gets the pool's own version, so that it can run the functions of scripts and notebooks."""

_FETCH_TIMEOUT = 900


class Platform(NamedTuple):
    machine: str
    glibc: str
    """It is empty if the system has another C library."""


class Parcel:
    """A new folder on this machine, which is filled and then packed."""

    def __init__(self, scratch: Path, platform: Platform) -> None:
        self._scratch = scratch
        self._platform = platform
        self._contents: dict[str, Path] = {}

    def add_jobyard(self, build: Build) -> None:
        (wheel := self._scratch / build.wheel_name).write_bytes(build.wheel())
        (pins := self._scratch / PINS).write_text(build.pins())
        self._contents |= {
            f"{WHEEL_FOLDER}/{wheel.name}": wheel,
            PINS: pins,
            f"{LIBRARY}/platformdirs": Path(platformdirs.__file__).parent,
        }

    def add_uv(self) -> None:
        """Add this machine's uv if the node can run that, and otherwise a static one."""
        if self._platform.machine == os.uname().machine and self._platform.glibc:
            self._contents[UV] = Path(uv.program())
            return
        target = f"{self._platform.machine}-unknown-linux-musl"
        arguments = ["pip", "install", "--python", sys.executable, "--python-platform", target]
        arguments += ["--target", "other-uv", "--only-binary", ":all:", f"uv=={version('uv')}"]
        uv.run(arguments, self._scratch, uv.variables(), "There is no uv for its kind of machine.")
        self._contents[UV] = self._scratch / "other-uv" / "bin" / "uv"

    def add_python(self, prefix_there: str) -> None:
        """Add conda-forge's Python. It is fetched here, since the node may reach only an index."""
        machine, glibc = self._platform
        fix = f"Install Python {PYTHON_VERSION} on the node, on the PATH that ssh commands get."
        if machine not in SUBDIRS or not glibc:
            raise NodeError(f"conda-forge has no Python for its kind of system. {fix}")
        script, folder = Path(__file__).with_name("fetch_python.py"), self._scratch / PYTHON
        arguments = [str(folder), prefix_there, PYTHON_VERSION, SUBDIRS[machine], glibc]
        try:
            command = [sys.executable, "-P", str(script), *arguments]
            subprocess.run(command, capture_output=True, timeout=_FETCH_TIMEOUT, check=True)
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
            reason = one_line(last_line(error.stderr or b"it took too long"), 300)
            raise NodeError(
                f"This machine could not fetch Python for it ({reason}). {fix}"
            ) from None
        self._contents[PYTHON] = folder

    def pack(self, file: IO[bytes]) -> None:
        """Write a compressed tar file. Only the Python's own links stay links."""
        with tarfile.open(fileobj=file, mode="w:gz", compresslevel=1) as archive:
            for name, path in self._contents.items():
                archive.dereference = name != PYTHON
                archive.add(path, name)
