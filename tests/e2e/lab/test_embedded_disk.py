"""The embedded pool looks after its append-only file, and the disk that it is on."""

import contextlib
import os

from tasks_pkg import Pool
from tasks_pkg.model.values.units import MB
from tests.support.inside import echo, until


def stored_bytes(home):
    with contextlib.suppress(FileNotFoundError):  # A rewrite renames and deletes files.
        return sum(path.stat().st_size for path in home.glob("pool/**/appendonly.aof*"))
    return stored_bytes(home)


def test_the_file_shrinks_after_much_data_is_deleted(embedded):
    pool = Pool()
    kept, large = pool.submit(echo, 1), pool.submit(os.urandom, 50 * MB)
    large.wait()
    assert stored_bytes(embedded) > 50 * MB
    large.delete()
    until(lambda: stored_bytes(embedded) < 5 * MB)
    assert kept.result() == 1
