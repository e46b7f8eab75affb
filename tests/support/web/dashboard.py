"""A real `jobyard ui` on a cluster, and a client of its API."""

import contextlib
import json
import re
import signal
import time
from itertools import takewhile

import httpx

from tests.support.cluster import BIN
from tests.support.inside import until

_LINK = re.compile(r"(?m)^(http://[\d.]+:(\d+))/\?token=(\w+)$")


class Dashboard:
    def __init__(self, cluster, *flags, **env):
        self._cluster, self._flags, self._env = cluster, flags, env
        self.port = 0
        self.start()

    def start(self, *flags):
        """After a `stop`, it starts on the same port."""
        name = f"ui{len(list(self._cluster.folder.glob('ui*.log')))}"
        command = [BIN / "jobyard", "ui", "--no-browser", "--port", self.port, *self._flags, *flags]
        self.process = self._cluster.spawn(command, name, **self._env)
        found = until(lambda: _LINK.search(self.process.log.read_text()), what="the link")
        self.link, self.url, self.port, self.token = found[0], *found.groups()
        headers = {"Authorization": f"Bearer {self.token}"}
        self.api = httpx.Client(
            base_url=f"{self.url}/api/v1", headers=headers, timeout=60, trust_env=False
        )
        self.api.get("/batches").raise_for_status()

    def stop(self):
        self.api.close()
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(30) == 0
        assert "Traceback" not in self.process.log.read_text()

    def get(self, path, /, **params):
        return _content(self.api.get(path, params=params))

    def post(self, path, /, **body):
        return _content(self.api.post(path, json=body))

    @contextlib.contextmanager
    def changes(self):
        """Give an iterator over the events of the stream of changes, for a limited time."""
        with self.api.stream("GET", "/changes") as response:
            lines = response.raise_for_status().iter_lines()
            deadline = time.monotonic() + 90
            timely = takewhile(lambda _: time.monotonic() < deadline, lines)
            events = (json.loads(line[5:]) for line in timely if line.startswith("data:"))
            yield filter(None, events)


def _content(response):
    assert response.is_success, response.text
    return response.json()
