"""The engine that workers match with decides at submission which metric patterns are valid."""

import subprocess
import sys

import pytest

from tasks_pkg import InvalidInput
from tasks_pkg.model.options import Options


@pytest.mark.parametrize(
    "pattern",
    [r"[[:num:]] (\d+)", r"(\d+){e<=}", r"(?V0V1)(\d+)", r"(?au)(\d+)", "(" * 2000 + ")" * 2000],
    ids=["class", "braces", "versions", "flags", "nesting"],
)
def test_a_pattern_that_a_worker_could_not_compile_is_refused(pattern):
    with pytest.raises(InvalidInput, match=r"metrics\['m'\]=.* is not a pattern"):
        Options().updated({"metrics": {"m": pattern}})


def test_the_engine_is_not_imported_without_a_pattern():
    source = """
import sys, tasks_pkg.cli, tasks_pkg.client.pool, tasks_pkg.service.submit.submission
from tasks_pkg.model.options import Options
Options().updated({"name": "plain", "metrics": {}})
assert "regex" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", source], check=True)
