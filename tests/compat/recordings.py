"""Saves, loads and compares what the release wrote. `python -m tests.compat.record` makes it."""

import gzip
import json
import shutil
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
FOLDER = HERE / "recorded"

PYTHON = (3, 11)
"""The version that made the recordings."""

needs_recorded_python = pytest.mark.skipif(
    sys.version_info[:2] != PYTHON,
    reason="A script's functions are stored and hashed as the bytecode of Python {}.{}.".format(
        *PYTHON
    ),
)


def save(name, value):
    data = (json.dumps(value, indent=1, sort_keys=True) + "\n").encode()
    (FOLDER / name).write_bytes(gzip.compress(data, mtime=0) if name.endswith(".gz") else data)


def load(name):
    data = (FOLDER / name).read_bytes()
    return json.loads(gzip.decompress(data) if name.endswith(".gz") else data)


def copy_project(folder):
    """Copy the project that the recorded jobs came from."""
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(HERE / "project", folder, ignore=ignore, dirs_exist_ok=True)


def dump_pool(client):
    """Return every key with its type, lifetime and value. Latin-1 text stands for bytes."""
    readers = {
        "string": client.get,
        "hash": lambda key: sorted(client.hgetall(key).items()),
        "list": lambda key: client.lrange(key, 0, -1),
        "set": lambda key: sorted(client.smembers(key)),
        "zset": lambda key: client.zrange(key, 0, -1, withscores=True),
        "stream": lambda key: [(at, list(fields.items())) for at, fields in client.xrange(key)],
    }
    dump = {}
    for key in client.scan_iter():
        kind = client.type(key).decode()
        value = _as_text(readers[kind](key))
        dump[_as_text(key)] = {"type": kind, "ttl": client.ttl(key), "value": value}
    return dump


def load_pool(client):
    """Replace all that this server holds with the recorded pool.

    Its times are absolute, so its leases and back-offs are over on any clock later than that day's.
    """
    pipeline = client.pipeline()
    pipeline.flushall()
    for name, stored in load("pool.json.gz").items():
        key, value = _as_bytes(name), _as_bytes(stored["value"])
        match stored["type"]:
            case "string":
                pipeline.set(key, value)
            case "hash":
                pipeline.hset(key, mapping=dict(value))
            case "list":
                pipeline.rpush(key, *value)
            case "set":
                pipeline.sadd(key, *value)
            case "zset":
                pipeline.zadd(key, dict(value))
            case "stream":
                for position, fields in value:
                    pipeline.xadd(key, dict(fields), id=position)
        if stored["ttl"] > 0:
            pipeline.expire(key, stored["ttl"])
    pipeline.execute()


def differences(recorded, found, path=""):
    """List what was removed or changed. A dict may have gained keys, at any depth."""
    listed = []
    if isinstance(recorded, dict) and isinstance(found, dict):
        for key, value in recorded.items():
            if key in found:
                listed += differences(value, found[key], f"{path}/{key}")
            else:
                listed.append(f"{path}/{key} is gone")
    elif isinstance(recorded, list) and isinstance(found, list) and len(recorded) == len(found):
        for index, value in enumerate(recorded):
            listed += differences(value, found[index], f"{path}/{index}")
    elif recorded != found or isinstance(recorded, bool) != isinstance(found, bool):
        listed.append(f"{path} was {recorded!r}, and is now {found!r}")
    return listed


def _as_text(value):
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return value.decode("latin-1") if isinstance(value, bytes) else value


def _as_bytes(value):
    if isinstance(value, list):
        return [_as_bytes(item) for item in value]
    return value.encode("latin-1") if isinstance(value, str) else value
