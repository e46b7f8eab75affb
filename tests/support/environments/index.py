"""A package index on loopback, with small wheels that a test makes."""

import base64
import hashlib
import re
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote


def make_wheel(folder, name, version, *, requires=(), files=None, tag="py3-none-any"):
    """Its module has VERSION, and its program prints that."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    fields = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    members = {
        f"{module}/__init__.py": f"VERSION = {version!r}\ndef main(): print(VERSION)\n",
        f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", *fields, ""]),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name}-version = {module}:main\n",
        **(files or {}),
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{module}-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in members.items():
            wheel.writestr(member, text)
        rows = [f"{member},sha256={_digest(text)},{len(text)}" for member, text in members.items()]
        wheel.writestr(f"{info}/RECORD", "\n".join([*rows, f"{info}/RECORD,,\n"]))
    return path


def _digest(text):
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")


class Index:
    """Serves the wheels in a folder. With a `login`, as in "user:password", it requires that."""

    def __init__(self, folder, login=None):
        self.folder = folder
        self.login = login
        self.requests = []
        self.is_answering = threading.Event()
        """While it is clear, requests hang."""
        self.is_answering.set()
        folder.mkdir(parents=True, exist_ok=True)
        self._server = _Server(("127.0.0.1", 0), partial(_Handler, self))
        self.url = f"http://127.0.0.1:{self._server.server_port}/simple"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def publish(self, name, version, **details):
        return make_wheel(self.folder, name, version, **details)

    def close(self):
        self.is_answering.set()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # uv opens 50 connections at once.

    def handle_error(self, *_):
        """A stopped build hangs up."""


class _Handler(SimpleHTTPRequestHandler):
    def __init__(self, index, *args):
        self._index = index
        super().__init__(*args, directory=index.folder)

    def do_HEAD(self):
        self.send_error(405)

    def do_GET(self):
        index = self._index
        index.requests.append(self.path)
        index.is_answering.wait()
        login = index.login and f"Basic {base64.b64encode(index.login.encode()).decode()}"
        if login and self.headers["Authorization"] != login:
            self.send_error(401)
        elif self.path.startswith("/simple/"):
            self._list(self.path.split("/")[2])
        else:
            super().do_GET()

    def _list(self, name):
        wheels = [
            path
            for path in self._index.folder.glob("*.whl")
            if re.sub(r"[_.]", "-", path.name.split("-")[0]).lower() == name
        ]
        links = [
            f'<a href="/{quote(path.name)}#sha256={hashlib.sha256(path.read_bytes()).hexdigest()}">'
            f"{path.name}</a>"
            for path in wheels
        ]
        self.send_response(200 if wheels else 404)
        self.send_header("Content-Type", "text/html")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write("\n".join(links).encode())

    def log_message(self, *_):
        pass
