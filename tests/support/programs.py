"""Programs that only tests and linters need, from conda-forge, and ports for them on loopback.

`python -m tests.support.programs NAME ARGUMENT...` runs one.
"""

import os
import socket
import subprocess
import sys
from pathlib import Path

from tasks_pkg.files.locks import locked
from tasks_pkg.local.server import fetch

_FOLDER = Path(__file__).parents[2] / ".cache" / "programs"
_PACKAGES = {
    "valkey-server": "valkey-server >=9,<10",
    "redis-server": "redis-server >=7",
    "minio": "minio-server",
    "docker-compose": "docker-compose",
    "apptainer": "apptainer",
    "podman": "podman",
    "selene": "selene 0.29.*",
    "stylua": "stylua 2.5.*",
    "biome": "biome 2.4.*",
    "firefox": "firefox",
    "sshd": "openssh",
    "python3.15": "python 3.15.* *_cp315",
    "parallel": "parallel",
}
_BESIDE = {"firefox": ["geckodriver", "gtk3", "alsa-lib", "nss", "xorg-libxtst"]}
"""What a program needs that its own package does not bring."""


def program(name):
    is_fetched = (_FOLDER / f"{name}.fetched").exists
    if not is_fetched():  # Otherwise it need not wait while another program is being fetched.
        _FOLDER.mkdir(parents=True, exist_ok=True)
        with locked(_FOLDER / "lock"):
            if not is_fetched():
                _fetch(name)
    return _FOLDER / name / "bin" / name


def _fetch(name):
    specs = [_PACKAGES[name], *_BESIDE.get(name, ())]
    subprocess.run([sys.executable, "-P", fetch.__file__, _FOLDER, name, *specs], check=True)
    (_FOLDER / f"{name}.fetched").touch()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


if __name__ == "__main__":
    path = program(sys.argv[1])
    os.execv(path, [path, *sys.argv[2:]])
