"""Packs the Jobyard that is running as a wheel, since no index has it."""

import hashlib
import io
import sysconfig
import zipfile
from collections.abc import Iterator
from functools import cached_property
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import tasks_pkg
from tasks_pkg.environments.wheels import PURE, PURE_WHEEL

_SOURCE = ("tasks_pkg", "workers", "scheduler", "hydra_plugins/jobyard_launcher.py")
_METADATA = ("METADATA", "entry_points.txt")


class Build:
    """This Jobyard's files as they are now, whether it was installed as editable or not."""

    def __init__(self) -> None:
        self._distribution = metadata.distribution("jobyard")
        self._stem = f"jobyard-{self._distribution.version}"
        self.wheel_name = f"{self._stem}-{PURE}.whl"
        self._files = dict(sorted(_source_files()))
        for name in _METADATA:
            text = self._distribution.read_text(name) or ""
            self._files[f"{self._stem}.dist-info/{name}"] = text.encode()
        self._files[f"{self._stem}.dist-info/WHEEL"] = PURE_WHEEL.encode()

    @cached_property
    def name(self) -> str:
        """A name that changes with any of its files, and with the version of Python."""
        hasher = hashlib.sha256(sysconfig.get_python_version().encode())
        for path, data in self._files.items():
            hasher.update(f"{path} {len(data)} ".encode() + data)
        return f"{self._distribution.version}-{hasher.hexdigest()[:10]}"

    def wheel(self) -> bytes:
        record = f"{self._stem}.dist-info/RECORD"
        listed = "".join(f"{path},,\n" for path in [*self._files, record])
        wheel = io.BytesIO()
        with zipfile.ZipFile(wheel, "w") as archive:
            for path, data in {**self._files, record: listed.encode()}.items():
                archive.writestr(path, data)
        return wheel.getvalue()

    def pins(self) -> str:
        """Return the versions that Jobyard's dependencies have here, as a requirements file."""
        versions: dict[str, str] = {}
        unvisited = [Requirement("jobyard[s3]")]
        while unvisited:
            wanted = unvisited.pop()
            if (name := canonicalize_name(wanted.name)) in versions:
                continue
            try:
                found = metadata.distribution(name)
            except metadata.PackageNotFoundError:
                continue
            versions[name] = found.version
            for needed in map(Requirement, found.requires or ()):
                extras = ("", *wanted.extras)
                if not needed.marker or any(
                    needed.marker.evaluate({"extra": extra}) for extra in extras
                ):
                    unvisited.append(needed)
        del versions["jobyard"]
        return "".join(f"{name}=={version}\n" for name, version in sorted(versions.items()))


def _source_files() -> Iterator[tuple[str, bytes]]:
    root = Path(tasks_pkg.__file__).parents[1]
    for top in _SOURCE:
        for path in [root / top, *(root / top).rglob("*")]:
            if path.is_file() and "__pycache__" not in path.parts:
                yield str(path.relative_to(root)), path.read_bytes()
