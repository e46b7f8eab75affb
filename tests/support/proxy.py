"""A proxy between two socket files, which a test can cut."""

import contextlib
import socket
import threading


class Proxy:
    def __init__(self, path, target):
        self.url = f"redis+socket://{path}"
        self._target = str(target)
        self._sockets = []
        self._cut = False
        self._lose_reply_to = None
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        self._listener.listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._cut = True
        while self._sockets:
            _hang_up(self._sockets.pop())

    def restore(self):
        self._cut = False

    def lose_reply_to(self, text):
        """Hang up in place of the next reply, other than an error, to a request with this text."""
        self._lose_reply_to = text

    @property
    def has_lost_it(self):
        return self._lose_reply_to is None

    def close(self):
        self.cut()
        _hang_up(self._listener)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.socket(socket.AF_UNIX)
                self._sockets += [near, far]
                if self._cut or far.connect_ex(self._target):
                    _hang_up(near, far)
                    continue
                request = [b""]
                for pump in (self._requests, self._replies):
                    threading.Thread(target=pump, args=(near, far, request), daemon=True).start()

    def _requests(self, near, far, request):
        with contextlib.suppress(OSError):
            while data := near.recv(65536):
                request[0] = data
                far.sendall(data)
        _hang_up(near, far)

    def _replies(self, near, far, request):
        with contextlib.suppress(OSError):
            while data := far.recv(65536):
                if self._lose_reply_to and self._lose_reply_to in request[0] and data[:1] != b"-":
                    self._lose_reply_to = None
                    break
                near.sendall(data)
        _hang_up(near, far)


def _hang_up(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()
