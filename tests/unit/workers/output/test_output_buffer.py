import contextlib
import queue
from unittest.mock import Mock

import pytest

from tasks_pkg.curves.collector import Curves
from tasks_pkg.model.record import Stored
from workers.output.buffer import STDERR, STDOUT, OutputBuffer
from workers.output.masking import Mask


class Writer:
    def __init__(self):
        self.deltas = queue.Queue()
        self.append_output = self.deltas.put
        self.write_stages = Mock()


class Uploads:
    def __init__(self):
        self.parts = []

    def put(self, source, size, name):
        self.parts.append(source.read(size))
        return Stored(name, size, "digest")


@pytest.fixture
def writer():
    return Writer()


@pytest.fixture
def uploads():
    return Uploads()


@pytest.fixture
def make_buffer(writer, uploads):
    with contextlib.ExitStack() as cleanup:

        def make(path="log", patterns=None):
            buffer = OutputBuffer(
                writer,
                uploads,
                path,
                attempt_number=2,
                patterns=patterns or {},
                curves=Curves({}, None),
                mask=Mask([]),
            )
            cleanup.callback(buffer.close)
            return buffer

        yield make


@pytest.fixture
def buffer(make_buffer):
    return make_buffer()


def last_values(delta):
    return {metric.name: metric.curve.last for metric in delta.metrics}


def test_a_silent_job_has_nothing_to_send(buffer):
    delta = buffer.final_delta()
    assert (delta.log, delta.step, list(delta.metrics)) == (None, None, [])


def test_lines_of_both_streams_and_notes_keep_their_order(buffer):
    buffer.feed(STDOUT, b"out\n")
    buffer.note("ours")
    buffer.feed(STDERR, b"err\n")
    assert buffer.final_delta().log.data == b"out\njobyard: ours\nerr\n"


def test_an_unfinished_line_is_sent_apart(buffer):
    buffer.feed(STDOUT, b"done\nhalf")
    log = buffer.final_delta().log
    assert (log.data, log.open_line) == (b"done\n", b"half")


def test_the_end_of_the_output_finishes_an_open_line(buffer):
    buffer.feed(STDOUT, b"half")
    buffer.end_output()
    assert buffer.final_delta().log.data == b"half\n"


def test_a_line_on_one_stream_finishes_a_bar_on_the_other(buffer):
    buffer.feed(STDERR, b"\r10%\r20%")
    buffer.feed(STDOUT, b"epoch\n")
    assert buffer.final_delta().log.data == b"20%\nepoch\n"


def test_what_the_sender_has_sent_is_not_sent_again(buffer, writer):
    buffer.feed(STDOUT, b"first\n")
    buffer.start_sending()
    sent = writer.deltas.get(timeout=45)
    assert (sent.log.offset, sent.log.data) == (0, b"first\n")
    assert buffer.final_delta().log is None


def test_an_idle_sender_makes_no_call_to_the_store(buffer, writer):
    buffer.start_sending()
    buffer.final_delta()
    assert writer.deltas.empty()


def test_a_long_log_moves_to_the_file_store_except_for_its_tail(buffer, uploads):
    text = b"".join(b"line %d\n" % number for number in range(20_000))
    buffer.feed(STDOUT, text)
    log = buffer.final_delta().log
    [part] = uploads.parts
    assert (part + log.data, log.offset, log.part.size) == (text, len(part), len(part))


def test_a_disk_error_is_reported_instead_of_raised(make_buffer):
    buffer = make_buffer(path="missing/log")
    buffer.feed(STDOUT, b"lost\n")
    assert buffer.final_delta().log.open_line.startswith(b"jobyard: Some output is lost")


def test_patterns_read_metrics_from_the_output(make_buffer):
    buffer = make_buffer(patterns={"loss": r"loss=([\d.]+)"})
    buffer.feed(STDOUT, b"loss=1e-05\n")
    assert last_values(buffer.final_delta()) == {"loss": 1e-05}


@pytest.mark.parametrize(("unless_logged", "loss"), [(True, 0.5), (False, 0.1)])
def test_a_result_replaces_a_logged_metric_only_if_asked(buffer, unless_logged, loss):
    buffer.log(0, {"loss": 0.5})
    buffer.log_final({"loss": 0.1, "accuracy": 0.9}, unless_logged=unless_logged)
    assert last_values(buffer.final_delta()) == {"loss": loss, "accuracy": 0.9}


def test_a_metrics_name_is_made_printable(buffer):
    buffer.log(0, {"two\nlines": 1})
    [name] = last_values(buffer.final_delta())
    assert name.isprintable()


def test_the_stages_times_are_written_for_the_attempt(buffer, writer):
    buffer.stages.enter("fit", 10)
    buffer.stages.leave("fit", 12, raised=False)
    buffer.final_delta()
    number, [stage] = writer.write_stages.call_args.args
    assert (number, stage.name, stage.seconds) == (2, "fit", 2)
