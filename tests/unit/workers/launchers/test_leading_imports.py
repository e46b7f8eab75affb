"""Only the imports that come before any effect of a script's own code are preloaded."""

import os
import sys

import pytest

from tasks_pkg.runtime.wire.protocol import Launch
from workers.launchers.host.scripts.leading_imports import leading_imports
from workers.launchers.host.scripts.python_command import PythonCommand, can_be_fork_server


def command_of(line):
    variables = {"PATH": os.path.dirname(sys.executable), "PYTHONPATH": "/ours:src"}
    return PythonCommand.of(Launch(os.getcwd(), variables, line.split(), None), sys.executable)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('"""Text."""\nimport os, numpy as np\nimport yaml\nimport pandas', ["numpy", "pandas"]),
        ("from scipy import linalg, stats", ["scipy:linalg,stats"]),
        ("import torch.nn\nfrom torch.utils import cpp_extension", ["torch"]),
        ("SEED = 1\ndef f(x=2): print(x)\nimport numpy", ["numpy"]),
        ("\ufeff# é\r\nimport numpy\r\n", ["numpy"]),
        ("import numpy\nnumpy.random.seed(0)\nimport pandas", ["numpy"]),
        ("import os\nos.environ['OMP_NUM_THREADS'] = '1'\nimport numpy", []),
        ("import unknown\nimport numpy", []),
        ("def f(x=print()): pass\nimport numpy", []),
        ("@register\ndef f(): pass\nimport numpy", []),
        ("try:\n    import numpy\nexcept ImportError:\n    pass", []),
        ("from . import sibling\nimport numpy", []),
        ("import numpy\n(", []),
        ("import only_imports\nimport pandas", ["scipy", "pandas"]),
        ("from pkg import model\nimport pandas", ["sklearn", "numpy"]),
    ],
)
def test_what_a_script_has_preloaded(project, source, expected):
    project.write(
        {
            "train.py": source,
            "only_imports.py": "import only_imports, scipy",
            "src/pkg/__init__.py": "from .base import *",
            "src/pkg/base.py": "import sklearn",
            "src/pkg/model.py": "import numpy\nclass Model: pass",
        }
    )
    assert leading_imports(command_of("python train.py"), ()) == expected


def test_a_trusted_part_of_a_preloaded_package_is_preloaded_too(project):
    project.write({"train.py": "from torch import nn\nprint()\nimport scipy"})
    trusted = ("scipy.stats", "torch._dynamo")
    assert leading_imports(command_of("python train.py"), trusted) == ["torch", "torch._dynamo"]


def test_a_modules_packages_come_first(project):
    project.write({"pkg/__init__.py": "import scipy", "pkg/__main__.py": "import numpy"})
    assert leading_imports(command_of("python -m pkg"), ()) == ["scipy", "numpy"]


@pytest.mark.parametrize("line", ["python -m torch.distributed.run", "python missing.py"])
def test_nothing_is_preloaded_for_what_is_not_the_projects(line):
    assert leading_imports(command_of(line), ()) == []


def test_a_projects_own_copy_of_a_package_is_not_preloaded(project):
    project.write({"train.py": "import numpy", "numpy/__init__.py": ""})
    assert leading_imports(command_of("python train.py"), ()) == []


@pytest.mark.parametrize(
    "line",
    [
        *(f"python {flag} train.py" for flag in ("-I", "-E", "-S", "-i", "-uS", "-X dev", "-c")),
        *("python", "python -m", "python folder", "sh train.py", "/usr/bin/python3 train.py"),
    ],
)
def test_other_commands_are_started_plainly(line):
    assert command_of(line) is None


def test_a_python_that_ignores_our_hook_is_no_fork_server(project):
    project.write({"python": f'#!/bin/sh\nexec {sys.executable} -E "$@"'})
    (wrapper := project.root / "python").chmod(0o755)
    assert can_be_fork_server(sys.executable, None)
    assert not can_be_fork_server(str(wrapper), None)
