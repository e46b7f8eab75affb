import errno
import shutil

import pytest

from tasks_pkg import JobyardError
from tasks_pkg.local.server.repair import trim_zeros

COMMAND = b"*1\r\n$4\r\nPING\r\n"
SNAPSHOT = b"REDIS0009\xff" + b"\1\2\3\4\5\6\7\0"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (COMMAND, COMMAND),
        (COMMAND + bytes(1), COMMAND),
        (COMMAND + bytes(3_000_000), COMMAND),
        (bytes(100), b""),
        (SNAPSHOT, SNAPSHOT),
        (SNAPSHOT + COMMAND + bytes(100), SNAPSHOT + COMMAND),
    ],
    ids=["sound", "one zero", "many zeros", "only zeros", "snapshot", "after a snapshot"],
)
def test_only_zeros_that_are_no_data_are_cut_off(tmp_path, before, after):
    path = tmp_path / "appendonly.aof"
    path.write_bytes(before)
    trim_zeros(tmp_path, print)
    assert path.read_bytes() == after
    copies = [copy.read_bytes() for copy in tmp_path.glob("damaged-*/*")]
    assert copies == ([] if before == after else [before])


def test_nothing_is_cut_if_no_copy_can_be_made(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "appendonly.aof"
    path.write_bytes(COMMAND + bytes(100))
    monkeypatch.setattr(shutil, "copyfile", fail)
    with pytest.raises(JobyardError, match=r"No space left on device\. Make room"):
        trim_zeros(tmp_path, print)
    assert path.read_bytes() == COMMAND + bytes(100)
