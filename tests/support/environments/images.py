"""A container image that is made of this machine's own shell and Python, and its runtimes."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.support.programs import program

PATH = "/opt/python/bin:/bin"
_TOOLS = "sh", "cat", "sleep", "env"
_NOT_NEEDED = "site-packages", "test", "config-*", "__pycache__", "idlelib", "ensurepip", "tkinter"


def make_root(root):
    """Make a root filesystem, in which /etc/image-name says "first"."""
    stdlib = Path(sysconfig.get_path("stdlib"))
    ignore = shutil.ignore_patterns(*_NOT_NEEDED)
    shutil.copytree(stdlib, root / "opt/python/lib" / stdlib.name, ignore=ignore)
    programs = {f"bin/{name}": shutil.which(name) for name in _TOOLS}
    programs["opt/python/bin/python3"] = os.path.realpath(sys.executable)
    linked = subprocess.run(
        ["ldd", *programs.values(), *stdlib.glob("lib-dynload/*.so")],
        capture_output=True,
        text=True,
    )
    for library in set(re.findall(r"(/\S+) \(0x", linked.stdout)):
        is_loader = "/ld-" in library
        programs[library[1:] if is_loader else f"lib/{os.path.basename(library)}"] = library
    for name, original in programs.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(original, root / name)
    for name in ("etc", "tmp", "var/tmp", "proc", "sys", "dev", "usr/bin"):
        (root / name).mkdir(parents=True)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\n")
    (root / "etc/image-name").write_text("first\n")
    (root / "usr/bin/python3").symlink_to("/opt/python/bin/python3")
    return root


def variables_for(runtime, folder):
    """The variables with which a process finds this runtime only, with its data in `folder`."""
    others = [
        path
        for path in os.environ["PATH"].split(os.pathsep)
        if not any(shutil.which(name, path=path) for name in ("apptainer", "singularity", "podman"))
    ]
    variables = {"PATH": os.pathsep.join([str(program(runtime).parent), *others])}
    if runtime == "apptainer":
        return variables | {"APPTAINER_CONFIGDIR": str(folder)}
    storage = f'driver = "vfs"\ngraphroot = "{folder}/images"\nrunroot = "{folder}/run"'
    engine = f'cgroup_manager = "cgroupfs"\nevents_logger = "none"\ntmp_dir = "{folder}/tmp"'
    policy = {"default": [{"type": "insecureAcceptAnything"}]}
    files = {
        "storage.conf": f"[storage]\n{storage}\n",
        "containers.conf": f"[containers]\ndefault_ulimits = []\n[engine]\n{engine}\n",
        "home/.config/containers/policy.json": json.dumps(policy),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return variables | {
        "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
        "CONTAINERS_CONF": str(folder / "containers.conf"),
        "HOME": str(folder / "home"),
    }
