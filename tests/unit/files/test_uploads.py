import errno
import hashlib
import math
import os
from pathlib import Path

import pytest

from tasks_pkg.files.time_limits import within
from tasks_pkg.files.uploads import Uploads
from tasks_pkg.files.urls import part_size
from tasks_pkg.settings import Settings
from tests.support.fakes.no_file_server import no_file_server


def fail(*_):
    raise OSError(errno.EIO, "Input/output error")


@pytest.mark.parametrize(("module", "step"), [(hashlib, "file_digest"), (os, "link")])
def test_a_file_that_cannot_be_linked_is_copied_whole(tmp_path, monkeypatch, module, step):
    monkeypatch.setattr(module, step, fail)
    uploads = Uploads(
        None, no_file_server(), Settings.load(), "job", limit=0, time_limit=within(30)
    )
    checkpoint = tmp_path / "checkpoint"
    checkpoint.write_bytes(b"weights")
    with open(checkpoint, "rb") as source:
        stored = uploads.put(source, 7, "checkpoint", is_final=True)
    assert checkpoint.read_bytes() == b"weights"
    assert Path(stored.url).read_bytes() == b"weights"


@pytest.mark.parametrize("size", [1, 80 * 10**9, 5 * 2**40])
def test_an_upload_keeps_to_s3s_limits_on_parts(size):
    part = part_size(size)
    assert 5 * 2**20 <= part <= 5 * 2**30
    assert math.ceil(size / part) <= 10_000
