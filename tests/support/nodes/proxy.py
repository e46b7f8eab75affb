"""A proxy between socket files or loopback ports, which a test can cut, silence or slow down."""

import contextlib
import queue
import select
import socket
import threading
import time

_BLOCK = 65536
_BLOCKS_IN_FLIGHT = 256


class Proxy:
    """Passes on what clients and a server send each other. Its attributes may be set at any time.

    - `delay` is the seconds that it adds to each round trip. Pipelined requests share one delay.
    - `rate` limits each direction of each connection to so many bytes a second.
    - `round_trips` counts the requests that opened a connection or followed a reply. To count a
      large pipeline as one, set a `delay` too, or its first replies will overtake its end.
    - `carried` counts the bytes that it has taken in, and `cut_every` hangs up on a connection
      each time that so many more have come.
    """

    def __init__(self, path, target):
        """With a port as the `target`, `path` is None, and the proxy gets a `port`."""
        self.carried = 0
        self.cut_every = None
        self.cuts = 0
        self._is_dark = False
        self.url = f"redis+socket://{path}"
        self.delay = 0
        self.rate = None
        self.round_trips = 0
        self._target = str(target) if path else ("127.0.0.1", target)
        self._lock = threading.Lock()
        self._flows = set()
        self._cut = False
        self._lose_reply_to = None
        self._listener = socket.socket(socket.AF_UNIX if path else socket.AF_INET)
        self._listener.bind(str(path) if path else ("127.0.0.1", 0))
        self.port = None if path else self._listener.getsockname()[1]
        self._listener.listen()
        _start(self._accept)

    def cut(self):
        """Hang up on every connection, and on new ones until `restore`."""
        self._cut = True
        for flow in self._open_flows():
            self._end(flow)

    def go_dark(self):
        """Carry nothing, on open connections or on those that are made before `restore`."""
        self._is_dark = True
        self.silence()

    def restore(self):
        self._cut = self._is_dark = False

    def silence(self):
        """Carry nothing more on the open connections, as a NAT that forgets them. New ones work."""
        for flow in self._open_flows():
            flow.is_silent = True

    def lose_reply_to(self, text):
        """Hang up in place of the next reply, other than an error, to a request with this text."""
        self._lose_reply_to = text

    @property
    def has_lost_it(self):
        return self._lose_reply_to is None

    def close(self):
        self.cut()
        _hang_up(self._listener)

    def _open_flows(self):
        with self._lock:
            return list(self._flows)

    def _end(self, flow):
        with self._lock:
            self._flows.discard(flow)
        _hang_up(flow.client, flow.server)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                flow = _Flow(self._listener.accept()[0])
                flow.is_silent = self._is_dark
                with self._lock:
                    self._flows.add(flow)
                if self._cut or flow.server.connect_ex(self._target):
                    self._end(flow)
                    continue
                for source, sink in ((flow.client, flow.server), (flow.server, flow.client)):
                    in_flight = queue.Queue(_BLOCKS_IN_FLIGHT)
                    _start(self._read, flow, source, in_flight)
                    _start(self._write, flow, sink, in_flight)

    def _read(self, flow, source, in_flight):
        with contextlib.suppress(OSError, ValueError):
            while (data := source.recv(_BLOCK)) and not flow.is_silent:
                if self._is_due_for_a_cut(len(data)):
                    break
                if source is flow.client:
                    self._note_request(flow, data)
                elif self._is_to_be_lost(flow, data):
                    break
                in_flight.put((time.monotonic() + self.delay / 2, data))
            if flow.is_silent and source is flow.client:
                _await_hang_up(source)
        in_flight.put(None)

    def _write(self, flow, sink, in_flight):
        while block := in_flight.get():
            due, data = block
            if (wait := due - time.monotonic()) > 0:
                time.sleep(wait)
            if (rate := self.rate) and not flow.is_silent:
                time.sleep(len(data) / rate)
            if not flow.is_silent:
                if sink is flow.client:
                    flow.awaits_reply = False
                with contextlib.suppress(OSError):
                    sink.sendall(data)
        # The client of a silent connection does not even learn that the server has gone.
        # Nor does an SSH server learn that its client has.
        if not (flow.is_silent and (sink is flow.client or self.port)):
            self._end(flow)

    def _is_due_for_a_cut(self, size):
        with self._lock:
            self.carried += size
            is_due = bool(self.cut_every) and self.carried % self.cut_every < size
            self.cuts += is_due
        return is_due

    def _note_request(self, flow, data):
        flow.last_request = data
        if not flow.awaits_reply:
            flow.awaits_reply = True
            with self._lock:
                self.round_trips += 1

    def _is_to_be_lost(self, flow, reply):
        text = self._lose_reply_to
        if text and text in flow.last_request and reply[:1] != b"-":
            self._lose_reply_to = None
            return True
        return False


class _Flow:
    """One client's connection, with the proxy's own connection to the server."""

    def __init__(self, client):
        self.client = client
        self.server = socket.socket(client.family)
        self.is_silent = False
        self.awaits_reply = False
        self.last_request = b""


def _start(target, *args):
    threading.Thread(target=target, args=args, daemon=True).start()


def _await_hang_up(connection):
    """Wait without reading, so that a large request fills the sender's buffer and blocks."""
    poll = select.poll()
    poll.register(connection, select.POLLRDHUP)
    poll.poll()


def _hang_up(*sockets):
    for connection in sockets:
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
        connection.close()
