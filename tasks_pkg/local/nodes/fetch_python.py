"""Unpacks conda-forge's Python here, for another machine and another path.

It runs as `fetch_python.py FOLDER PREFIX_THERE VERSION SUBDIR GLIBC`, in a process of its own.
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import (
    BuildString,
    Client,
    Gateway,
    GenericVirtualPackage,
    PackageName,
    Subdir,
    Version,
    install,
    solve,
)


async def _fetch(folder: Path, prefix: str, version: str, subdir: str, glibc: str) -> None:
    client, cache = Client.authenticated_client(), folder.with_name("downloads")
    system = [
        GenericVirtualPackage(PackageName(name), Version(number), BuildString("0"))
        for name, number in {"__unix": "0", "__linux": "3.10", "__glibc": glibc}.items()
    ]
    records = await solve(
        ["conda-forge"],
        [f"python {version}.* *_cp*"],
        gateway=Gateway(cache_dir=cache, client=client),
        platforms=[Subdir(subdir), Subdir("noarch")],
        virtual_packages=system,
    )
    await install(
        records,
        folder,
        cache_dir=cache,
        client=client,
        platform=Subdir(subdir),
        alternative_target_prefix=prefix,
        show_progress=False,
    )


if __name__ == "__main__":
    asyncio.run(_fetch(Path(sys.argv[1]), *sys.argv[2:]))
    os._exit(0)  # Skip the interpreter's shutdown, which rattler's threads may not survive.
