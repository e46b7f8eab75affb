"""Submits one kind of cached work, waits for it, and prints its results as JSON."""

import json
import sys
from pathlib import Path

import work

from tasks_pkg import Pool

FACTOR = 3


def scale(number):
    return FACTOR * number


def submit_pipeline(pool):
    squares = pool.options(name="squares").sweep(work.square, number=[1, 2, 3])
    return pool.options(name="pipeline").submit(work.total, squares).result()


def submit_values(pool):
    values = [None, True, 1, 1.5, "é", b"\xff", (1, 2), {3}, {"a": [1]}, Path("a/b"), range(3)]
    return len(pool.submit(work.echo, values).result())


def submit_command(pool):
    pool = pool.options(metrics={"acc": r"acc (\S+)"}, env={"SEED": "1"}, inputs=["words.txt"])
    return pool.run(["python", "score.py"], {"depth": 2}).result()


KINDS = {
    "function": lambda pool: pool.submit(work.train, 0.25).result(),
    "script-function": lambda pool: pool.submit(scale, 5).result(),
    "versioned": lambda pool: pool.options(version="1").submit(work.square, 7).result(),
    "values": submit_values,
    "command": submit_command,
    "shell": lambda pool: pool.run("""echo '{"n": '{n}'}'""", {"n": 4}).result(),
    "sweep": lambda pool: pool.options(name="grid").sweep(work.train, lr=[0.5, 1]).results(),
    "pipeline": submit_pipeline,
    "map": lambda pool: list(pool.map(work.square, range(4), chunksize=2)),
}

if __name__ == "__main__":
    kind, tag = sys.argv[1:]
    print(json.dumps(KINDS[kind](Pool().options(cache=True, name=kind, tags=[tag]))))
