"""Runs the train.py beside it as a Hydra application, with the configuration as its flags."""

import contextlib
import runpy
import sys
from pathlib import Path

import hydra

SCRIPT = str(Path(__file__).resolve().with_name("train.py"))


@hydra.main(version_base=None)
def main(config):
    sys.argv = [SCRIPT, *(f"--{name}={value}" for name, value in config.items())]
    with open("output", "w") as output, contextlib.redirect_stdout(output):
        runpy.run_path(SCRIPT, run_name="__main__")


if __name__ == "__main__":
    main()
