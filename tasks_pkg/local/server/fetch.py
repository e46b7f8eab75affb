"""Installs a conda-forge package in FOLDER/NAME, without root: `fetch.py FOLDER NAME SPEC`."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def fetch(folder: Path, name: str, spec: str) -> None:
    """Install the package that matches `spec`, with its dependencies, in `folder / name`."""
    downloads = folder / "downloads"
    records = await solve(
        ["conda-forge"],
        [spec],
        gateway=Gateway(cache_dir=downloads),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, folder / name, cache_dir=downloads, show_progress=False)


if __name__ == "__main__":
    asyncio.run(fetch(Path(sys.argv[1]), *sys.argv[2:]))
    os._exit(0)  # Skip the interpreter's shutdown, which rattler's threads may not survive.
