"""Reads the packages of a conda environment, from the records that conda keeps in it."""

import glob
import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from tasks_pkg.environments.credentials import without_credentials
from tasks_pkg.environments.memo import FolderStamp, read_once

SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64", "ppc64le": "linux-ppc64le"}
"""conda's name for each kind of Linux machine."""
RECORDS = "conda-meta"

_FIELDS = "name", "version", "build", "build_number", "subdir", "depends", "sha256", "md5", "url"


class CondaPackages(Struct, frozen=True):
    """What conda has installed in an environment."""

    records: tuple[dict[str, Any], ...] = ()
    builds: dict[str, str] = {}
    """The build of the package that has brought each `.dist-info` or `.egg-info`, by that name."""
    programs: tuple[str, ...] = ()


@lru_cache(maxsize=16)
def read_conda(prefix: str, stamp: FolderStamp, home: Path) -> CondaPackages:
    """Return the packages at a prefix whose records have this stamp. It may have none."""
    return read_once(_read_conda, CondaPackages, prefix, stamp, home)


def _read_conda(prefix: str) -> CondaPackages:
    records, builds, programs = [], {}, set()
    for path in sorted(glob.glob(f"{glob.escape(prefix)}/{RECORDS}/*.json")):
        try:
            record = json.loads(Path(path).read_bytes())
        except (OSError, ValueError):
            record = {"name": Path(path).stem}  # Without a URL, it cannot be rebuilt.
        kept = {field: record[field] for field in _FIELDS if record.get(field) is not None}
        kept["url"] = without_credentials(kept.get("url", ""))
        if record.get("noarch") == "python" or record.get("package_type") == "noarch_python":
            kept["noarch"] = "python"
        records.append(kept)
        for file in record.get("files", ()):
            top = file.partition("site-packages/")[2].partition("/")[0]
            if top.endswith("-info"):
                builds[top] = record["build"]
            elif os.path.dirname(file) == "bin":
                programs.add(os.path.basename(file))
    return CondaPackages(tuple(records), builds, tuple(sorted(programs)))
