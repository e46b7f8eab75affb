"""A virtualenv that a test may delete, made of links to the packages of the tests' own."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from tests.support.cluster import BIN, REPOSITORY


class Virtualenv:
    def __init__(self, folder, *, is_blank=False):
        """A blank one has the code of those packages, but nothing that says they are installed."""
        self._left_out = (".pth", ".dist-info") if is_blank else (".pth",)
        self.folder = folder
        self.python = folder / "bin/python"
        self.packages = folder / f"lib/python3.{sys.version_info.minor}/site-packages"
        self.create()

    def create(self):
        """Make it, with Jobyard inside it, as a wheel is installed."""
        venv.create(self.folder, symlinks=True)
        (self.folder / "bin/uv").symlink_to(BIN / "uv")
        ours = [REPOSITORY / name for name in ("tasks_pkg", "workers", "scheduler")]
        for path in [*Path(sysconfig.get_path("purelib")).iterdir(), *ours]:
            if path.suffix not in self._left_out and path.name != "__pycache__":
                (self.packages / path.name).symlink_to(path)

    def delete(self):
        shutil.rmtree(self.folder)

    def jobyard(self, *args):
        command = [self.python, "-P", "-m", "tasks_pkg", *args]
        subprocess.run(command, check=True, timeout=90)
