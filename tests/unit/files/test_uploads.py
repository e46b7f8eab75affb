import errno
import hashlib
import os
from pathlib import Path

import pytest

from tasks_pkg.files.time_limits import within
from tasks_pkg.files.uploads import Uploads
from tasks_pkg.settings import Settings


def fail(*_):
    raise OSError(errno.EIO, "Input/output error")


@pytest.mark.parametrize(("module", "step"), [(hashlib, "file_digest"), (os, "link")])
def test_a_file_that_cannot_be_linked_is_copied_whole(tmp_path, monkeypatch, module, step):
    monkeypatch.setattr(module, step, fail)
    uploads = Uploads(None, Settings.load(), "job", limit=0, time_limit=within(30))
    checkpoint = tmp_path / "checkpoint"
    checkpoint.write_bytes(b"weights")
    with open(checkpoint, "rb") as source:
        stored = uploads.put(source, 7, "checkpoint", is_final=True)
    assert checkpoint.read_bytes() == b"weights"
    assert Path(stored.url).read_bytes() == b"weights"
