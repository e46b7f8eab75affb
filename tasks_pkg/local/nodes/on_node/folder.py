"""Names the files in a node's folder. survey.sh and clear.sh know them too."""

from pathlib import PurePosixPath

WHEEL_FOLDER, LIBRARY, PINS, UV = "wheel", "library", "pins.txt", "uv"
"""The parts of what `add` sends."""
FINISHED = "finished"
"""This file in a build's folder says that it is whole. Its time says when it was last added."""


class NodeFolder:
    """The one folder that `add` makes on an account. No other node or pool uses it."""

    def __init__(self, path: str) -> None:
        self.path = PurePosixPath(path)
        self.home = self.path / "home"
        """The worker's JOBYARD_HOME."""
        self.install = self.path / "install"
        self.incoming = self.install / "incoming"
        self.builds = self.install / "builds"
        """It has a virtualenv for each build of Jobyard, so that an upgrade harms no job."""
        self.worker_pid = self.install / "worker.pid"
        self.worker_stops = self.install / "worker.stops"
        """It has a byte for each SIGTERM that the worker has been sent."""
        self.worker_log = self.install / "worker.log"

    def python_of(self, build: str) -> PurePosixPath:
        return self.builds / build / "bin" / "python"

    def fetched_python(self, version: str) -> PurePosixPath:
        """Return the prefix of the Python that `add` sends to a node which lacks that version."""
        return self.install / f"python{version}"
