"""A virtualenv that a test may delete, made of links to the packages of the tests' own."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from tests.support.cluster import REPOSITORY


class Virtualenv:
    def __init__(self, folder):
        self.folder = folder
        self.python = folder / "bin/python"
        self.packages = folder / f"lib/python3.{sys.version_info.minor}/site-packages"
        self.create()

    def create(self):
        """Make it, with Jobyard inside it, as a wheel is installed."""
        venv.create(self.folder, symlinks=True)
        ours = [REPOSITORY / name for name in ("tasks_pkg", "workers", "scheduler")]
        for path in [*Path(sysconfig.get_path("purelib")).iterdir(), *ours]:
            if path.suffix != ".pth" and path.name != "__pycache__":
                (self.packages / path.name).symlink_to(path)

    def delete(self):
        shutil.rmtree(self.folder)

    def jobyard(self, *args):
        command = [self.python, "-P", "-m", "tasks_pkg", *args]
        subprocess.run(command, check=True, timeout=90)
