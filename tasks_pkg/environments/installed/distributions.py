"""Reads the distributions that are installed in one folder, such as `site-packages`."""

import csv
import hashlib
import json
import os
import re
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache, cached
from msgspec import Struct, structs

from tasks_pkg.environments.credentials import without_credentials
from tasks_pkg.environments.memo import FolderStamp, read_once
from tasks_pkg.model.codec import encode
from tasks_pkg.model.environment import Package
from tasks_pkg.model.places.paths import path_in_url, with_slashes

if TYPE_CHECKING:
    from importlib.metadata import PathDistribution

EDITABLE = "editable"
"""This is the `build` of an editable install."""

_DIGITS_SHOWN = 12
_WRITTEN_BY_INSTALLERS = ("INSTALLER", "REQUESTED", "RECORD", "direct_url.json", "uv_cache.json")


class Distribution(Struct, frozen=True, omit_defaults=True):
    """One installed distribution."""

    package: Package
    metadata: str
    """The path of its `.dist-info` or `.egg-info`."""
    programs: tuple[str, ...] = ()
    project: str = ""
    """The path that it was installed from, if any."""


def normalized(name: str) -> str:
    """Return the form of a distribution's name that indexes use."""
    return re.sub(r"[-_.]+", "-", name).lower()


@cached(LRUCache(maxsize=64), condition=threading.Condition())  # A worker's slots ask at once.
def read_folder(folder: str, stamp: FolderStamp, home: Path) -> dict[str, Distribution]:
    """Return the distributions in a folder that has this stamp, by name."""
    return read_once(_read_folder, dict[str, Distribution], folder, stamp, home)


def metadata_names(folder: str) -> list[str]:
    """Return the names of a folder's `.dist-info` and `.egg-info`, which is quick."""
    try:
        return sorted(name for name in os.listdir(folder) if name.endswith(("-info", ".egg")))
    except OSError:
        return []


def open_metadata(path: str) -> "PathDistribution":
    from importlib.metadata import PathDistribution  # It is slow to import.

    return PathDistribution(Path(path, "EGG-INFO") if path.endswith(".egg") else Path(path))


def own_files(metadata: "PathDistribution") -> list[list[str]]:
    """Return the rows of a RECORD, without the files that Python or installers have added."""
    rows = csv.reader((metadata.read_text("RECORD") or "").splitlines())
    listed = ([with_slashes(row[0]), *row[1:]] for row in rows if row)
    return [row for row in listed if not _was_made_here(row[0])]


def _was_made_here(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    is_of_installer = folder.endswith(".dist-info") and name in _WRITTEN_BY_INSTALLERS
    return is_of_installer or folder.endswith("__pycache__")


def _read_folder(folder: str) -> dict[str, Distribution]:
    paths = map(partial(os.path.join, folder), metadata_names(folder))
    return dict(filter(None, map(_read_distribution, paths)))


def _read_distribution(path: str) -> tuple[str, Distribution] | None:
    """Return a distribution with its name, or None for the remains of one."""
    try:
        return _describe(path)
    except (OSError, ValueError, TypeError, LookupError, AttributeError, csv.Error):
        # The name still tells the version, which the cache must not lose sight of.
        name, _, version = Path(path).stem.partition("-")
        return (normalized(name), Distribution(Package(version), path)) if version else None


def _describe(path: str) -> tuple[str, Distribution] | None:
    metadata = open_metadata(path)
    fields, rows = metadata.metadata, own_files(metadata)
    if not (fields and "Name" in fields and "Version" in fields):
        return None
    source = json.loads(metadata.read_text("direct_url.json") or "{}")
    files = [row[0] for row in rows]
    listed = (metadata.read_text("top_level.txt") or "").split()
    modules = {*_modules_in(files), *listed} or {fields["Name"].replace("-", "_")}
    url = source.get("url", "")
    is_editable = source.get("dir_info", {}).get("editable", False)
    package = structs.replace(
        _package(fields["Version"], source, rows),
        modules=() if is_editable else tuple(sorted(modules)),
        plugs_into=tuple(sorted(set(_hosts_of(metadata.read_text("entry_points.txt") or "")))),
    )
    return normalized(fields["Name"]), Distribution(
        package,
        path,
        programs=tuple(sorted(_programs_in(files))),
        project=path_in_url(url) if url.startswith("file:") and "vcs_info" not in source else "",
    )


def _hosts_of(entry_points: str) -> Iterator[str]:
    """Yield the modules that groups are named for, as pytest11 and jax_plugins are."""
    for group in re.finditer(r"^\[(?!\w+_scripts)(([a-z]+)\w*)", entry_points, re.MULTILINE):
        yield from group.groups()


def _programs_in(files: list[str]) -> Iterator[str]:
    """Yield the names that a distribution's programs have on Linux."""
    for file in files:
        if "../bin/" in file:
            yield os.path.basename(file)
        elif "../Scripts/" in file:
            yield os.path.basename(file).removesuffix(".exe")


def _modules_in(files: list[str]) -> Iterator[str]:
    for top in {file.partition("/")[0] for file in files}:
        name = top.partition(".")[0] if top.endswith((".py", ".so", ".pyd")) else top
        if name.isidentifier():
            yield name


def _package(version: str, source: dict[str, Any], rows: list[list[str]]) -> Package:
    """Describe a distribution, given the `source` that its installer has recorded (PEP 610)."""
    if not (url := without_credentials(source.get("url", ""))):
        return Package(version)
    if source.get("dir_info", {}).get("editable"):
        return Package(version, EDITABLE, is_local=True)
    fragment = f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
    if (vcs := source.get("vcs_info")) and not url.startswith("file:"):
        commit = vcs["commit_id"]
        return Package(version, commit[:_DIGITS_SHOWN], f"{vcs['vcs']}+{url}@{commit}{fragment}")
    # A program's first line names the Python that it was installed for.
    files = sorted(row[:2] for row in rows if not row[0].startswith("../"))
    digest = hashlib.sha256(encode(files)).hexdigest()[:_DIGITS_SHOWN]
    # A query may hold a token, and such a URL seldom lasts.
    if url.startswith("file:") or "?" in url:
        return Package(version, digest, is_local=True)
    return Package(version, digest, url + fragment)
