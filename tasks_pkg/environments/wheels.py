"""Packs an installed distribution into a wheel again, for one that no index has."""

import csv
import io
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path

from tasks_pkg.environments.installed.distributions import (
    EDITABLE,
    Distribution,
    open_metadata,
    own_files,
)
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.places import systems
from tasks_pkg.model.places.paths import with_slashes
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.units import show_size

PURE = "py3-none-any"
PURE_WHEEL = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {PURE}\n"

_UNIX = 3
"""The system that a ZIP entry must come from, for its permissions to count."""


def wheel_name(distribution: Distribution) -> str:
    """Return the file name of a distribution's wheel, which says where it can be installed."""
    lines = (open_metadata(distribution.metadata).read_text("WHEEL") or "").splitlines()
    tags = [line.removeprefix("Tag:").strip() for line in lines if line.startswith("Tag:")]
    if distribution.package.build == EDITABLE or not tags:
        tags = [PURE]
    parts = zip(*(tag.split("-") for tag in tags), strict=True)
    tag = "-".join(".".join(dict.fromkeys(part)) for part in parts)
    return f"{Path(distribution.metadata).stem}-{tag}.whl"


def pack(name: str, distribution: Distribution, prefix: str) -> bytes:
    """Return a wheel, which is the same for the same files.

    That of an editable install has only its version and entry points, as its code goes by path.
    """
    files = dict(sorted(_files_of(distribution, prefix)))
    if (size := sum(path.stat().st_size for path in files.values())) > limits.LOCAL_PACKAGE:
        raise too_large(name, size)
    info = os.path.basename(distribution.metadata)
    record = io.StringIO()
    csv.writer(record).writerows([member, "", ""] for member in [*files, f"{info}/RECORD"])
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:

        def add(member: str, data: bytes, *, is_program: bool = False) -> None:
            entry = zipfile.ZipInfo(member)
            entry.create_system = _UNIX
            entry.external_attr = (0o100755 if is_program else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)

        for member, path in files.items():
            data = path.read_bytes()
            if ".data/scripts/" in member and data.startswith(b"#!" + os.fsencode(prefix)):
                data = b"#!python\n" + data.partition(b"\n")[2]
            elif member == f"{info}/WHEEL" and distribution.package.build == EDITABLE:
                data = PURE_WHEEL.encode()
            is_program = data[:2] == b"#!" if systems.IS_WINDOWS else os.access(path, os.X_OK)
            add(member, data, is_program=is_program)
        add(f"{info}/RECORD", record.getvalue().encode())
    return wheel.getvalue()


def too_large(name: str, size: int) -> InvalidInput:
    return InvalidInput(
        f"{name} comes from a path on this machine, and takes {show_size(size)}. The limit for "
        f"shipping that is {show_size(limits.LOCAL_PACKAGE)}. Install it from an index or from git."
    )


def _files_of(distribution: Distribution, prefix: str) -> Iterator[tuple[str, Path]]:
    """Yield each file's name in the wheel, with its path here."""
    metadata, info = open_metadata(distribution.metadata), Path(distribution.metadata)
    launchers = {point.name for point in metadata.entry_points if point.group.endswith("_scripts")}
    for name, *_ in own_files(metadata):
        path = Path(os.path.normpath(info.parent / name))
        if distribution.package.build == EDITABLE and not path.is_relative_to(info):
            continue
        if path.is_relative_to(info.parent):
            yield path.relative_to(info.parent).as_posix(), path
        elif path.parent.name not in ("bin", "Scripts"):
            place = with_slashes(os.path.relpath(path, os.path.realpath(prefix)))
            yield f"{info.stem}.data/data/{place}", path
        elif path.name.removesuffix(".exe") not in launchers:  # The installer makes those.
            yield f"{info.stem}.data/scripts/{path.name}", path
