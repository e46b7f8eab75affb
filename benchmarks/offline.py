"""A network namespace with only loopback, for the peers that would reach beyond it."""

import os
import socket
import subprocess
import sys

from tests.support.cluster import server_program

WITH_LOOPBACK = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def is_offline():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def go_offline():
    """Start again in a namespace with only loopback, if one can be made.

    Ray tries outside addresses as it starts, and HyperQueue listens on all addresses.
    """
    server_program()  # It may have to be fetched.
    for flags in ("-n", "-rn"):
        prefix = ["unshare", flags, *WITH_LOOPBACK]
        if subprocess.run(["env", *prefix, "true"], capture_output=True).returncode == 0:
            os.environ["BENCH_OFFLINE"] = "1"
            os.execvp("unshare", [*prefix, sys.executable, "-m", "benchmarks", *sys.argv[1:]])
