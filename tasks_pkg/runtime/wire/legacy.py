"""Translates between `messages` and what Jobyard 0.1 sent between a job and its supervisor.

A function always runs on its worker's copy of Jobyard. But a Python that a job starts imports its
own copy, so in a lab that is partly upgraded either end of the job's socket may be of 0.1.
"""

import json
import marshal
import os
import socket
import sys
from typing import Any

from tasks_pkg.runtime.wire.messages import BadMessage, Kind, Message, read_bytes, write_bytes

_OPEN_REQUESTS = b"?"
_PART_SIZE = 32 * 1024
_MORE, _LAST = b"+", b"."
_CONTEXT = "context"
_MARSHAL_VERSION = 4


def send_packet(connection: socket.socket, message: Message) -> None:
    """Send a message that has no reply, as a JSON list of its kind and its arguments."""
    if message.kind is Kind.OPEN_REQUESTS:
        packet = _OPEN_REQUESTS
    else:
        packet = json.dumps([message.kind, *message.body]).encode()
    connection.send(packet, socket.MSG_NOSIGNAL)


def decode(packet: bytes) -> Message:
    """Read a packet from `send_packet`."""
    if packet == _OPEN_REQUESTS:
        return Message(Kind.OPEN_REQUESTS)
    try:
        kind, *body = json.loads(packet)
        return Message(Kind(kind), body)
    except (ValueError, TypeError) as error:
        raise BadMessage(f"The message cannot be read: {error}") from None


def send(connection: socket.socket, message: Message) -> None:
    """Send the body of a request or a reply, in packets that each say whether more follow."""
    text = json.dumps(message.body).encode()
    for start in range(0, len(text), _PART_SIZE):
        end = start + _PART_SIZE
        mark = _MORE if end < len(text) else _LAST
        connection.send(mark + text[start:end], socket.MSG_NOSIGNAL)


def receive(connection: socket.socket, kind: Kind) -> Message | None:
    """Wait for a body from `send`, which the caller knows to be of this kind."""
    parts = []
    while packet := connection.recv(1 + _PART_SIZE):
        parts.append(packet[1:])
        if packet.startswith(_LAST):
            return Message(kind, json.loads(b"".join(parts)))
    return None


def write_context(folder: str, context: Any) -> None:
    write_bytes(f"{folder}/{_CONTEXT}", marshal.dumps(context, _MARSHAL_VERSION))


def read_context(folder: str) -> Any:
    return marshal.loads(read_bytes(f"{folder}/{_CONTEXT}"))


def stall_worker(descriptor: str) -> None:
    """Hold up a worker of 0.1 that has started our `boot.py`, because its own has been replaced.

    An answer or an exit would have it fail its whole queue at once. Without one it waits for two
    minutes, in which a restart hands the job back, and only then fails the job with these words.
    """
    print(
        "Jobyard was upgraded under this worker. Restart it, as with `jobyard down` and "
        "`jobyard up`, and then resume the job.",
        file=sys.stderr,
        flush=True,
    )
    os.read(int(descriptor), 1)
