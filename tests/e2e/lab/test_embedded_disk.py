"""The embedded pool looks after its append-only file, and the disk that it is on."""

import contextlib
import os
import re
import subprocess

from tasks_pkg import Pool
from tasks_pkg.model.values.units import MB
from tests.support.cluster import jobyard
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


def test_zeros_at_the_end_of_the_file_are_cut_off_and_a_copy_is_kept(embedded):
    job = Pool().submit(echo, 1)
    job.wait()
    jobyard("down")
    *_, path = sorted(embedded.glob("pool/**/appendonly*.aof"))
    damaged = path.read_bytes() + b"*1\r\n$5\r\nMULTI\r\n*2\r\n$3\r\nDE" + bytes(4096)
    path.write_bytes(damaged)
    said = jobyard("up").stderr
    [copy] = embedded.glob("pool/damaged-*/*")
    assert "of zeros" in said
    assert str(copy) in said
    assert copy.read_bytes() == damaged
    assert job.result() == 1


def test_other_damage_is_left_to_a_command_that_the_error_gives(embedded):
    (embedded / "pool").mkdir(parents=True)
    command = b"*2\r\n$3\r\nDEL\r\n$1\r\nx\r\n"
    (embedded / "pool/appendonly.aof").write_bytes(command + b"junk\r\n" + command)
    fix = re.search("Make a copy of .* run `(.*)`", jobyard("up", code=1).stderr)[1]
    subprocess.run(fix.split(), input=b"y\n", check=True)
    jobyard("up")
