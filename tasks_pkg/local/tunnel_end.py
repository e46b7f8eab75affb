"""Lets a client with an `ssh://` address into the embedded pool. See network/tunnel.py."""

import contextlib
import dataclasses
import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from tasks_pkg.local.control.embedded import EmbeddedPool
from tasks_pkg.network.tunnel import READY, Request
from tasks_pkg.settings import Settings
from tasks_pkg.store import Store
from tasks_pkg.store.relay import PoolRelay


def serve_tunnel(say: Callable[[str], None]) -> None:
    """Start the pool as any command would, and relay to it until the standard input ends."""
    request = Request(*json.loads(sys.stdin.readline())[: len(Request._fields)])
    settings = dataclasses.replace(Settings.load(), url=None)
    pool = EmbeddedPool(settings, say)
    if request.is_first or pool.is_wanted():
        pool.start()
    folder = Path(request.folder)
    folder.mkdir(mode=0o700)  # This fails if another user has made it first.
    try:
        with contextlib.closing(PoolRelay(Store.of(settings), folder, request.secret.encode())):
            print(READY, flush=True)
            sys.stdin.read()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
