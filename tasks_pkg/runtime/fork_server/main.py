"""Runs a fork server for functions, or one function in a container."""

import os
from typing import NoReturn

from tasks_pkg.runtime.fork_server import forking, function, preloading, server
from tasks_pkg.runtime.wire import protocol
from tasks_pkg.runtime.wire.protocol import Readiness


def run_from_arguments(arguments: list[str]) -> NoReturn:
    """Do what `boot.py` was asked to."""
    first, *rest = arguments

    def prepare() -> Readiness:
        function.prepare()
        return preloading.preload(rest)

    if first == protocol.ONE_JOB:
        function.prepare()
        [folder] = rest
    else:
        folder = forking.serve(int(first), prepare)
    launch = server.read_launch(folder)
    os.chdir(launch.cwd)
    os.environ.update(launch.env)
    assert launch.function is not None
    function.run(folder, launch.function)
