"""The readers of event files and CSV logs, on files that are caught at any moment."""

import math
from pathlib import Path

import numpy as np
import pytest
from tensorboard.summary import Writer
from tensorboardX import SummaryWriter

from tests.support.event_files import event_files, scalars_in
from workers.log_formats.csv_logs import CsvReader
from workers.log_formats.event_files import EventReader


def read(reader, data):
    Path("file").write_bytes(data if isinstance(data, bytes) else data.encode())
    with open("file", "rb") as file:
        return [(tag, step, value) for tag, step, value, _ in reader.read(file)]


def by_tag(scalars):
    return {tag: [item[1:] for item in scalars if item[0] == tag] for tag, _, _ in scalars}


def write_simple_values():
    with SummaryWriter("logs") as writer:
        for step, value in enumerate([0.1, -3, math.inf, math.nan, 1e-30]):
            writer.add_scalar("loss", value, step)
            writer.add_scalar("val/acc", step / 7, 2**40 + step)
        writer.add_text("notes", "no number")
        writer.add_histogram("weights", np.arange(5), 1)


def write_tensors():
    writer = Writer("logs")
    for step in range(3):
        writer.add_scalar("größe", step / 3, step)
    writer.close()


@pytest.fixture(params=[write_simple_values, write_tensors])
def data(request):
    request.param()
    [path] = event_files("logs")
    return path.read_bytes()


def test_a_file_that_grows_byte_by_byte_gives_what_tensorboard_reads(data):
    reader, scalars = EventReader(), []
    for size in range(len(data) + 1):
        scalars += read(reader, data[:size])
        assert reader.problem is None
    assert repr(by_tag(scalars)) == repr(scalars_in("logs"))


def test_damage_is_reported_and_gives_no_wrong_value(data):
    whole = read(EventReader(), data)
    for position in range(0, len(data), 3):
        damaged, reader = bytearray(data), EventReader()
        damaged[position] ^= 0x10
        scalars = read(reader, bytes(damaged))
        assert repr(scalars) == repr(whole[: len(scalars)])
        assert "is damaged" in reader.problem


def test_a_huge_event_is_passed_over():
    with SummaryWriter("logs") as writer:
        writer.add_text("dump", "x" * 2_000_000)
        writer.add_scalar("loss", 1, 1)
    assert read(EventReader(), event_files("logs")[0].read_bytes()) == [("loss", 1, 1)]


def test_lightnings_log_is_not_read_twice_when_it_gains_a_column():
    before = "loss,step\r\n0.5,0\r\n0.25,1\r\n"
    after = "acc,loss,step\r\n,0.5,0\r\n,0.25,1\r\n0.75,,1\r\n"
    reader, scalars = CsvReader("metrics.csv"), []
    for text in before, after:
        for size in range(len(text) + 1):
            scalars += read(reader, text[:size])
    assert scalars == [("loss", 0, 0.5), ("loss", 1, 0.25), ("acc", 1, 0.75)]


def test_keras_log_is_read_from_its_start_for_each_fit():
    reader = CsvReader("training.log")
    first = read(reader, "epoch;loss;val_loss\n0;3;NA\n1;2;2.5\n")
    second = read(reader, "epoch;loss;val_loss\n2;1;NA\n3;0.5;NA\n4;0.25;NA\n")
    assert first == [("loss", 0, 3), ("loss", 1, 2), ("val_loss", 1, 2.5)]
    assert second == [("loss", 2, 1), ("loss", 3, 0.5), ("loss", 4, 0.25)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.csv", "step,x\n1,2\n"),
        ("predictions.csv", "epoch,id,label\n1,2,3\n"),
        ("metrics.csv", "model,acc\na,0.5\n"),
        ("train.log", "epoch 1 loss 0.5\nepoch 2 loss 0.4\n3 4 5 6\n"),
        ("metrics.csv", "\0\xff\n\0\n"),
    ],
)
def test_any_other_file_gives_nothing(name, text):
    assert read(CsvReader(name), text) == []
