"""Runs a user's script in a process of its own, so that its `__main__` is really the script."""

import subprocess
import sys
from pathlib import Path


def run_script(text, *arguments):
    """Return the finished process, which must have succeeded."""
    Path("driver.py").write_text(text)
    done = subprocess.run(
        [sys.executable, "driver.py", *arguments], capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done
