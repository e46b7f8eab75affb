"""Reads the scalars in TensorBoard's event files.

TensorBoard's own reader would bring gRPC, NumPy and Pillow to every node. So this declares the few
fields that scalars need, by the numbers in its event.proto, summary.proto and tensor.proto.
"""

import os
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import google_crc32c
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from tasks_pkg.model.values.units import MB
from workers.log_formats.scalars import Scalar

_HEADER = struct.Struct("<QI")
"""A record starts with its data's length, and the checksum of that length."""
_FOOTER = struct.Struct("<I")
"""It ends with the checksum of its data."""
_LARGEST_EVENT_READ = 1 * MB
"""A larger event holds a picture, a video or a graph."""

_MESSAGES = {
    "Event": {"time": (1, "double"), "step": (2, "int64"), "summary": (5, "Summary")},
    "Summary": {"values": (1, "repeated Value")},
    "Value": {
        "tag": (1, "bytes"),
        "simple_value": (2, "float"),
        "tensor": (8, "Tensor"),
        "metadata": (9, "Metadata"),
    },
    "Metadata": {"plugin_data": (1, "PluginData")},
    "PluginData": {"plugin_name": (1, "bytes")},
    "Tensor": {
        "dtype": (1, "int32"),
        "content": (4, "bytes"),
        "floats": (5, "repeated float"),
        "doubles": (6, "repeated double"),
        "ints": (7, "repeated int32"),
        "longs": (10, "repeated int64"),
    },
}
_FORMATS_BY_DTYPE = {1: "<f", 2: "<d", 3: "<i", 9: "<q"}
_SCALARS_PLUGIN = b"scalars"


def is_event_file(name: str) -> bool:
    """Return whether TensorBoard would take a file of this name for an event file."""
    return "tfevents" in name and not name.endswith(".profile-empty")


class EventReader:
    """Follows an event file, whose last record may be half written."""

    kind = "tensorboard"

    def __init__(self) -> None:
        self.problem: str | None = None
        self._offset = 0
        self._scalar_tags: set[bytes] = set()
        """The tags whose tensors are scalars. Only a tag's first value need say so."""

    def read(self, file: BinaryIO) -> Iterator[Scalar]:
        self.problem = None
        if os.fstat(file.fileno()).st_size < self._offset:
            self._offset = 0  # It has been written anew.
        try:
            for data, end in records(file, self._offset):
                event = _Event.FromString(data)
                self._offset = end
                for value in event.summary.values:
                    if (number := self._number_in(value)) is not None:
                        tag = value.tag.decode(errors="replace")
                        yield Scalar(tag, event.step, number, event.time)
        except DecodeError:
            self.problem = f"is damaged after {self._offset:,} bytes"

    def _number_in(self, value: Any) -> float | None:
        if value.HasField("simple_value"):
            return float(value.simple_value)
        if value.metadata.plugin_data.plugin_name == _SCALARS_PLUGIN:
            self._scalar_tags.add(value.tag)
        if value.tag not in self._scalar_tags:
            return None
        tensor = value.tensor
        numbers = [*tensor.floats, *tensor.doubles, *tensor.ints, *tensor.longs]
        layout = _FORMATS_BY_DTYPE.get(tensor.dtype)
        if layout and len(tensor.content) == struct.calcsize(layout):
            numbers += struct.unpack(layout, tensor.content)
        return float(numbers[0]) if len(numbers) == 1 else None


def records(file: BinaryIO, offset: int) -> Iterator[tuple[bytes, int]]:
    """Yield the data and the end of each whole record from `offset` on. A huge one gives no data.

    A wrong checksum raises `DecodeError`.
    """
    size = os.fstat(file.fileno()).st_size
    file.seek(offset)
    while len(header := file.read(_HEADER.size)) == _HEADER.size:
        length, checksum = _HEADER.unpack(header)
        if checksum != _masked_checksum(header[:8]):
            raise DecodeError
        offset += _HEADER.size + length + _FOOTER.size
        if offset > size:
            return
        if length > _LARGEST_EVENT_READ:
            file.seek(offset)
            yield b"", offset
            continue
        data = file.read(length)
        if file.read(_FOOTER.size) != _FOOTER.pack(_masked_checksum(data)):
            raise DecodeError
        yield data, offset


def _masked_checksum(data: bytes) -> int:
    checksum: int = google_crc32c.value(data)
    return ((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _event_class() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="scalars.proto")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declaration) in fields.items():
            is_repeated, _, kind = declaration.rpartition(" ")
            label = field.LABEL_REPEATED if is_repeated else field.LABEL_OPTIONAL
            added = message.field.add(name=name, number=number, label=label)
            if kind in _MESSAGES:
                added.type, added.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                added.type = field.Type.Value(f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file])["Event"]


_Event = _event_class()
