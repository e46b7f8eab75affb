"""Installs conda-forge packages in FOLDER/NAME, without root: `fetch.py FOLDER NAME SPEC...`."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def fetch(folder: Path, name: str, *specs: str) -> None:
    """Install the packages that match `specs`, with their dependencies, in `folder / name`."""
    downloads = folder / "downloads"
    records = await solve(
        ["conda-forge"],
        specs,
        gateway=Gateway(cache_dir=downloads),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, folder / name, cache_dir=downloads, show_progress=False)


if __name__ == "__main__":
    asyncio.run(fetch(Path(sys.argv[1]), *sys.argv[2:]))
    os._exit(0)  # Skip the interpreter's shutdown, which rattler's threads may not survive.
