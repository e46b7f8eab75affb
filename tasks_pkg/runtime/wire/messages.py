"""Defines the one kind of message that a worker, its fork servers and its jobs exchange.

A message travels as a frame, on a SOCK_SEQPACKET socket or as the whole of a file:

    "JY" | version | attachment's size | JSON's size | attachment | JSON of [kind, body]

Only a file has an attachment, which holds bytes that are too many to copy into JSON.
"""

import json
import os
import socket
import struct
from collections.abc import Sequence
from enum import StrEnum
from typing import Any, BinaryIO, NamedTuple

VERSION = 1
MAGIC = b"JY"
LARGEST_PACKET = 256 * 1024
"""No packet from `send_packet` is larger than this."""

_HEADER = struct.Struct("!2sBQQ")
_PART_SIZE = 32 * 1024
_DESCRIPTOR = struct.Struct("i")
_MAX_DESCRIPTORS = 3


class Kind(StrEnum):
    """Says what a message means, and so what its body is. The named types are in `protocol`."""

    # Between a worker and a fork server.
    READY = "ready"  # a Readiness
    START = "start"  # the attempt's folder, sent with three standard streams
    TERMINATE = "terminate"
    TERMINATE_CONTAINED = "terminate_contained"  # the same, for a job in a container
    TERMINATE_HELPERS = "terminate_helpers"
    KILL = "kill"
    EXITED = "exited"  # an Exit

    # In files of the attempt's folder.
    LAUNCH = "launch"  # a Launch
    CONTEXT = "context"  # [configs, dependencies]
    REPORT = "report"  # a Report, with the pickled result or exception attached

    # From a job to its supervisor, with no reply.
    LOG = "log"  # [step, values]
    ENTER_STAGE = "enter"  # [name, time]
    LEAVE_STAGE = "leave"  # [name, time, whether it raised]
    OPEN_REQUESTS = "open_requests"  # the connection goes on with the next two kinds only

    REQUEST = "request"  # [name, *arguments]
    REPLY = "reply"  # [None, result], or [an error's class name, its text]


class Message(NamedTuple):
    """Holds a kind and a body of JSON data. A tuple in the body arrives as a list."""

    kind: Kind
    body: Any = None


class BadMessage(ValueError):
    """A frame was cut short, is not a frame, or has another version."""


def encode(message: Message) -> bytes:
    text = json.dumps(message).encode()
    return _HEADER.pack(MAGIC, VERSION, 0, len(text)) + text


def decode(frame: bytes) -> Message:
    attachment_size, text_size = _parse_header(frame)
    if len(frame) != _HEADER.size + attachment_size + text_size:
        raise BadMessage("The message does not have the length that its header gives.")
    return _parse_text(frame[_HEADER.size + attachment_size :])


def send(connection: socket.socket, message: Message) -> None:
    """Send a message of any length, in as many packets as it needs."""
    frame = encode(message)
    for start in range(0, len(frame), _PART_SIZE):
        connection.send(frame[start : start + _PART_SIZE], socket.MSG_NOSIGNAL)


def receive(connection: socket.socket) -> Message | None:
    """Wait for a message from `send`. Return None if the connection ends first."""
    if not (first := connection.recv(_PART_SIZE)):
        return None
    parts = [first]
    missing = _HEADER.size + sum(_parse_header(first)) - len(first)
    while missing > 0:
        if not (part := connection.recv(_PART_SIZE)):
            return None
        parts.append(part)
        missing -= len(part)
    return decode(b"".join(parts))


def send_packet(connection: socket.socket, message: Message) -> None:
    """Send a message as one packet, so that threads, forks and signal handlers need no lock."""
    connection.send(encode(message), socket.MSG_NOSIGNAL)


def send_with_descriptors(
    connection: socket.socket, message: Message, descriptors: Sequence[int]
) -> None:
    """Send a short message together with up to three open files."""
    socket.send_fds(connection, [encode(message)], descriptors)


def receive_with_descriptors(connection: socket.socket) -> tuple[Message | None, list[int]]:
    """Wait for a short message and its open files. The message is None if the connection ends."""
    space = socket.CMSG_LEN(_MAX_DESCRIPTORS * _DESCRIPTOR.size)
    frame, ancillary, _, _ = connection.recvmsg(_PART_SIZE, space)
    descriptors = [
        number for _, _, data in ancillary for (number,) in _DESCRIPTOR.iter_unpack(data)
    ]
    return decode(frame) if frame else None, descriptors


def write_file(path: str, message: Message) -> None:
    """Write a message as a file that only this user can read."""
    write_bytes(path, encode(message))


def read_file(path: str) -> Message:
    return decode(read_bytes(path))


def begin_attachment(file: BinaryIO) -> None:
    """Leave space for a header in a new file. What the caller writes next is the attachment."""
    file.write(bytes(_HEADER.size))


def finish_attachment(file: BinaryIO, message: Message) -> None:
    """Complete the frame. The header goes in last, so a file that was cut short has none."""
    attachment_size = file.tell() - _HEADER.size
    text = json.dumps(message).encode()
    file.write(text)
    file.seek(0)
    file.write(_HEADER.pack(MAGIC, VERSION, attachment_size, len(text)))


def read_with_attachment(file: BinaryIO) -> tuple[Message, int]:
    """Return a file's message and its attachment's size, and leave the file at the attachment."""
    attachment_size, text_size = _parse_header(file.read(_HEADER.size))
    text_start = _HEADER.size + attachment_size
    if os.fstat(file.fileno()).st_size != text_start + text_size:
        raise BadMessage("The file does not have the length that its header gives.")
    return _parse_text(os.pread(file.fileno(), text_size, text_start)), attachment_size


def read_bytes(path: str) -> bytes:
    """Read a whole file, in half as many system calls as `open` would make."""
    descriptor, blocks = os.open(path, os.O_RDONLY), []
    try:
        while block := os.read(descriptor, 1 << 14):
            blocks.append(block)
    finally:
        os.close(descriptor)
    return b"".join(blocks)


def write_bytes(path: str, data: bytes) -> None:
    """Write a whole file that only this user can read."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    finally:
        os.close(descriptor)


def _parse_header(frame: bytes) -> tuple[int, int]:
    """Check a frame's header, and return the sizes of its attachment and of its JSON."""
    if len(frame) < _HEADER.size or not frame.startswith(MAGIC):
        raise BadMessage("The data does not start with a message's header.")
    _, version, attachment_size, text_size = _HEADER.unpack_from(frame)
    if version != VERSION:
        raise BadMessage(
            f"The message has version {version}, and this Jobyard reads version {VERSION}. "
            "Install the same Jobyard for the worker and for the job's Python."
        )
    return attachment_size, text_size


def _parse_text(text: bytes) -> Message:
    try:
        kind, body = json.loads(text.decode())
        return Message(Kind(kind), body)
    except (ValueError, TypeError) as error:
        raise BadMessage(f"The message cannot be read: {error}") from None
