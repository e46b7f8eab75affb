import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tasks_pkg.runtime.wire import legacy, messages
from tasks_pkg.runtime.wire.messages import BadMessage, Kind, Message
from tasks_pkg.runtime.wire.protocol import FunctionLaunch, Launch

LOG = Message(Kind.LOG, [3, {"loss": 0.5}])


@pytest.fixture
def pair():
    near, far = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with near, far:
        yield near, far


def write_with_attachment(path, attachment):
    with open(path, "wb") as file:
        messages.begin_attachment(file)
        file.write(attachment)
        messages.finish_attachment(file, LOG)


@pytest.mark.parametrize("kind", Kind)
def test_every_kind_survives_encoding(kind):
    assert messages.decode(messages.encode(Message(kind))) == Message(kind, None)


def test_a_path_that_is_not_utf_8_survives_encoding():
    message = Message(Kind.START, os.fsdecode(b"/caf\xe9"))
    assert messages.decode(messages.encode(message)) == message


def test_a_launch_survives_its_file():
    function = FunctionLaunch("/root", ["/root"], ["e30=", None], "3.11", None, 20, True, False)
    launch = Launch("/root", {"A": "1"}, None, function)
    messages.write_file("launch", Message(Kind.LAUNCH, launch))
    assert Launch.from_body(messages.read_file("launch").body) == launch


def test_a_frame_that_is_cut_anywhere_is_refused():
    frame = messages.encode(LOG)
    for size in range(len(frame)):
        with pytest.raises(BadMessage):
            messages.decode(frame[:size])


def test_another_version_is_refused_with_the_fix(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(messages, "VERSION", messages.VERSION + 1)
        frame = messages.encode(LOG)
    with pytest.raises(BadMessage, match="Install the same Jobyard"):
        messages.decode(frame)


def test_an_unknown_kind_is_refused():
    with pytest.raises(BadMessage, match="dance"):
        messages.decode(messages.encode(Message("dance")))


def test_a_message_larger_than_the_sockets_buffer_arrives_whole(pair):
    message = Message(Kind.REPLY, "x" * 1_000_000)
    with ThreadPoolExecutor() as threads:
        threads.submit(messages.send, pair[0], message)
        assert messages.receive(pair[1]) == message


def test_messages_arrive_one_at_a_time_in_order(pair):
    sent = [Message(Kind.TERMINATE), Message(Kind.KILL)]
    for message in sent:
        messages.send(pair[0], message)
    assert [messages.receive(pair[1]) for _ in sent] == sent


@pytest.mark.parametrize("bytes_sent", [0, 30])
def test_a_connection_that_ends_gives_no_message(pair, bytes_sent):
    if bytes_sent:
        pair[0].send(messages.encode(LOG)[:bytes_sent])
    pair[0].close()
    assert messages.receive(pair[1]) is None


def test_open_files_travel_with_a_message(pair):
    reader, writer = os.pipe()
    with open(reader, "rb") as pipe:
        messages.send_with_descriptors(pair[0], LOG, [writer])
        os.close(writer)
        message, [received] = messages.receive_with_descriptors(pair[1])
        with open(received, "wb") as file:
            file.write(b"through")
        assert (message, pipe.read()) == (LOG, b"through")


@pytest.mark.parametrize("attachment", [b"", b"pickle"])
def test_a_file_is_left_at_its_attachment(attachment):
    write_with_attachment("report", attachment)
    with open("report", "rb", buffering=0) as file:
        message, size = messages.read_with_attachment(file)
        assert (message, file.read(size)) == (LOG, attachment)


def test_a_file_whose_writer_died_is_refused():
    with open("report", "wb") as file:
        messages.begin_attachment(file)
        file.write(b"half a pickle")
    with open("report", "rb") as file, pytest.raises(BadMessage):
        messages.read_with_attachment(file)


def test_a_file_that_was_truncated_is_refused():
    write_with_attachment("report", b"pickle")
    os.truncate("report", os.path.getsize("report") - 1)
    with open("report", "rb") as file, pytest.raises(BadMessage):
        messages.read_with_attachment(file)


@pytest.mark.parametrize(
    ("message", "packet"),
    [(LOG, b'["log", 3, {"loss": 0.5}]'), (Message(Kind.OPEN_REQUESTS), b"?")],
)
def test_the_releases_packets_are_translated_both_ways(pair, message, packet):
    legacy.send_packet(pair[0], message)
    assert (pair[1].recv(100), legacy.decode(packet)) == (packet, message)
