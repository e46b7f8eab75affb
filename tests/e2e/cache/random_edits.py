"""Edits a project at random, and compares the cache's answer with a real run after each edit.

`python random_edits.py function|command EDITS SEED` prints the counts as JSON. It is copied into
the project of test_random_edits.py, and run by the Python that has that project's installs.
"""

import json
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

from tasks_pkg import Pool

MODULES = {
    "helper": "helper.py",
    "linked.values": "../shared/values.py",
    "linked.chained.values": "../chained/values.py",
    "linked_file": "../file.py",
    "by_path.values": "plain/by_path/values.py",
    "mapped.values": "mapped_project/src/values.py",
    "strict.values": "strict_project/src/values.py",
    "exact.values": "exact_project/exact/values.py",
    "outside.values": "../outside_project/src/values.py",
}
OPTIONAL_MODULES = {
    "optional": "optional.py",
    "linked.optional": "../shared/optional.py",
    "mapped.optional": "mapped_project/src/optional.py",
}
DATA = ["config.txt", "linked/config.txt", "mapped_project/src/config.txt"]
OPTIONAL_DATA = ["flag", "data/b.txt"]
UNUSED = ["README.md", "unused.py", "../shared/unused.py", "mapped_project/src/unused.py"]

WORK = f"""
import glob, importlib, json, os

def value_of(module):
    try:
        return importlib.import_module(module).VALUE
    except ImportError:
        return None

def work():
    answer = {{module: value_of(module) for module in {[*MODULES, *OPTIONAL_MODULES]}}}
    answer |= {{path: open(path).read() for path in {DATA} + glob.glob("data/*.txt")}}
    return answer | {{"flag": os.path.exists("flag")}}

if __name__ == "__main__":
    print(json.dumps(work()))
"""


def edit(choose):
    """Make one edit, and return the path."""
    modules = [*MODULES.values()]
    kind, paths = choose.choice(
        [
            ("value", modules),
            ("value", DATA),
            ("comment", modules),
            ("value", UNUSED),
            ("toggle", [*OPTIONAL_MODULES.values(), *OPTIONAL_DATA]),
        ]
    )
    path = Path(choose.choice(paths))
    if kind == "comment":
        path.write_text(f"{path.read_text()}# A note.\n")
    elif kind == "toggle" and path.exists():
        path.unlink()
    else:
        path.write_text(f"VALUE = {choose.randrange(3)}\n")
    return str(path)


def main(kind, edits, seed):
    # Bytecode would hide from Python itself an edit that keeps a file's size and second.
    pool = Pool().options(cache=True, env={"PYTHONDONTWRITEBYTECODE": "1"})
    choose, previous = random.Random(seed), None
    counts = {"hits": 0, "stale hits": 0, "wrong runs": 0, "needless misses": Counter()}
    for number in range(edits + 1):
        edited = edit(choose) if number else None
        if kind == "function":
            job = pool.submit(lambda: __import__("work").work())
        else:
            job = pool.run(["python", "work.py"])
        real = json.loads(subprocess.check_output([sys.executable, "-B", "work.py"]))
        if job.result() != real:
            counts["stale hits" if job.cached else "wrong runs"] += 1
        if job.cached:
            counts["hits"] += 1
            job.delete()
        elif real == previous:
            counts["needless misses"][edited] += 1
        previous = real
    print(json.dumps(counts))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
