"""A file with too many points is refused before they are built."""

import tracemalloc
from pathlib import Path

import pytest

from tasks_pkg import InvalidInput
from tasks_pkg.batchfile import read_batch_file
from tasks_pkg.model.values import limits

FILES = {
    "rows.csv": lambda count: "Title\n\na,b\n# A remark\na,b\n" + '1,"x\ny"\n\n' * count,
    "list.json": lambda count: "[" + ",".join([r'{"a":"],\",","b":[1,2]}'] * count) + "]",
    "points.json": lambda count: '{"points": [' + ",".join(['{"a":1}'] * count) + "]}",
    "tables.toml": lambda count: "[[points]]\na=1\n" * count,
    "inline.toml": lambda count: "points = [\n" + "{a=''' ',]''',b=',['}, # ,\n" * count + "]",
}


def written(name, count):
    Path(name).write_text(FILES[name](count))
    return Path(name)


@pytest.mark.parametrize("name", FILES)
def test_a_file_with_as_many_points_as_a_batch_may_have_is_read(name, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_JOBS", 100)
    assert len(read_batch_file(written(name, 100)).points) == 100


@pytest.mark.parametrize("name", FILES)
def test_one_point_more_is_refused_in_little_memory(name, monkeypatch):
    read_batch_file(written(name, 2))  # What a first reading imports does not count.
    monkeypatch.setattr(limits, "BATCH_JOBS", 10_000)
    monkeypatch.setattr(limits, "BATCH_FILE", 300_000)
    path = written(name, 10_001)
    tracemalloc.start()
    try:
        with pytest.raises(InvalidInput, match=f"{name}: it has more than 10,000"):
            read_batch_file(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 * limits.BATCH_FILE
