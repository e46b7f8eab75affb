"""Makes a conda environment: `conda_install.py PREFIX CACHE WHAT`.

WHAT is a JSON file of exact records, or else a package of conda-forge, such as "python 3.12.*".
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

from rattler import (
    BuildString,
    Client,
    Gateway,
    PackageRecord,
    RepoDataRecord,
    VirtualPackage,
    install,
    solve,
)


def _record(fields: dict[str, Any]) -> RepoDataRecord:
    url = fields.pop("url")
    fields |= {name: bytes.fromhex(fields[name]) for name in ("sha256", "md5") if name in fields}
    fields["build"] = BuildString(fields["build"])
    channel, _, file_name = url.rsplit("/", 2)
    return RepoDataRecord(PackageRecord(**fields), file_name, url, channel)


async def _install(prefix: str, cache: Path, what: str) -> None:
    client = Client.authenticated_client()
    if what.endswith(".json"):
        records = [_record(fields) for fields in json.loads(Path(what).read_bytes())]
    else:
        gateway = Gateway(cache_dir=cache, client=client)
        virtual = VirtualPackage.detect()
        records = await solve(["conda-forge"], [what], gateway=gateway, virtual_packages=virtual)
    print(f"Installing {len(records)} conda packages.", flush=True)
    await install(records, prefix, cache_dir=cache, client=client, show_progress=False)


if __name__ == "__main__":
    code = 0
    try:
        asyncio.run(_install(sys.argv[1], Path(sys.argv[2]), sys.argv[3]))
    except Exception as error:  # noqa: BLE001 - rattler's errors have no common base
        print(f"error: {error}", flush=True)
        code = 1
    os._exit(code)  # Skip the interpreter's shutdown, which rattler's threads may not survive.
