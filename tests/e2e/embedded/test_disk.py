"""The embedded pool looks after its append-only file, and the disk that it is on."""

import contextlib
import os
import re
import subprocess

from tasks_pkg import Pool
from tasks_pkg.model.values.units import MB
from tests.support.cluster import BIN, jobyard, server_program
from tests.support.inside import echo, until


def stored_bytes(home):
    with contextlib.suppress(FileNotFoundError):  # A rewrite renames and deletes files.
        return sum(path.stat().st_size for path in home.glob("pool/**/appendonly.aof*"))
    return stored_bytes(home)


def test_the_file_shrinks_after_much_data_is_deleted(embedded):
    pool = Pool()
    kept, in_redis = pool.submit(echo, 1), pool._connection.store.file_chunks
    in_redis.write("large", 50 * MB, [os.urandom(50 * MB)])
    assert stored_bytes(embedded) > 50 * MB
    in_redis.delete("large")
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


def test_a_full_disk_is_named_at_once_and_the_pool_goes_on_once_there_is_room(embedded):
    embedded.mkdir()
    script = f"""
        mount -t tmpfs -o size=8m tmpfs {embedded} && cd {embedded} && PATH={BIN}:$PATH || exit
        fill() {{ cat /dev/zero > filler; }}
        answers() {{ {str(server_program()).removesuffix("server")}cli -s "$socket" ping; }}
        socket=$(jobyard up -c 1 | sed s,.*://,,)
        fill
        while answers >&2; do sleep 0.1; done
        jobyard ls 2>&1
        jobyard doctor
        rm filler
        jobyard workers >&2 && echo "went on"
        jobyard down
        fill
        jobyard up 2>&1
    """
    command = ["unshare", "-rm", "--pid", "--kill-child", "--mount-proc", "sh", "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    listing, doctor, recovery, start = done.stdout.splitlines()
    for line in (listing, doctor, start):
        assert f"The disk of {embedded}/pool is full" in line
    assert recovery == "went on"
