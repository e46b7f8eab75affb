"""Runs a fork server for functions, or one function in a container."""

import os
from typing import NoReturn

from tasks_pkg.runtime.fork_server import forking, function, preloading, server
from tasks_pkg.runtime.wire.protocol import Readiness


def serve(descriptor: str, *preloads: str) -> NoReturn:
    def prepare() -> Readiness:
        function.prepare()
        return preloading.preload(preloads)

    _run(forking.serve(int(descriptor), prepare))


def run_one(folder: str) -> NoReturn:
    function.prepare()
    _run(folder)


def _run(folder: str) -> NoReturn:
    launch = server.read_launch(folder)
    os.chdir(launch.cwd)
    os.environ.update(launch.env)
    assert launch.function is not None
    function.run(folder, launch.function)
