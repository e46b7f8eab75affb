"""The package's public names load lazily, and jobs can use them with only the standard library."""

import subprocess
import sys
from pathlib import Path

import pytest

import tasks_pkg


def run_without_packages(source):
    """Run Python code that can import only Jobyard and the standard library."""
    setup = f"import sys; sys.path.append({str(Path(tasks_pkg.__file__).parents[1])!r})"
    command = [sys.executable, "-I", "-S", "-c", f"{setup}\n{source}"]
    return subprocess.check_output(command, text=True).strip()


@pytest.mark.parametrize("name", tasks_pkg.__all__)
def test_each_export_loads(name):
    assert getattr(tasks_pkg, name).__name__ == name


def test_an_unknown_name_is_an_attribute_error():
    assert not hasattr(tasks_pkg, "Pools")


def test_importing_the_package_loads_none_of_its_modules():
    source = "import tasks_pkg; print([name for name in sys.modules if 'tasks_pkg.' in name])"
    assert run_without_packages(source) == "[]"


def test_what_jobs_use_needs_only_the_standard_library():
    source = "from tasks_pkg import Shards, StopRequested, current_job; print(current_job().id)"
    assert run_without_packages(source) == "None"
