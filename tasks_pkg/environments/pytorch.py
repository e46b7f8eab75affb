"""Knows PyTorch's builds. Each is named by its version's local tag, and has an index of its own."""

import re

from tasks_pkg.model.environment import Environment, Package

_BUILD = re.compile(r"^torch\w* *===? *[\w.]+\+(cpu|xpu|cu\d+|rocm[\d.]*\d)", re.MULTILINE)


def backend_in(requirements: str) -> str | None:
    """Return the name by which uv finds the index of the build that some requirements pin."""
    build = _BUILD.search(requirements)
    return build[1] if build else None


def needs_shipping(name: str, package: Package) -> bool:
    """Return whether a package must be shipped, because no index has it.

    Every build of PyTorch is on an index, even one that was installed from a file.
    """
    is_build = backend_in(f"{name}=={package.version}") and package.modules
    return package.is_local and not is_build


def problem_on_gpu(environment: Environment) -> str | None:
    """Return why a GPU job should not be given the submitter's own packages, or None."""
    torch = environment.packages.get("torch")
    if torch is None or not (torch.version.endswith("+cpu") or "cpu" in torch.build):
        return None
    return (
        f"torch {torch.pin} is a build for the CPU, and the job asks for a GPU. Install a GPU "
        "build here, or give as the environment a requirements or lock file that has one."
    )
