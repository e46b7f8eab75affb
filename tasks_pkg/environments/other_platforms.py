"""Works out which packages a Linux node needs, for a submitter on another system."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.requirements import Requirement

from tasks_pkg.environments import uv
from tasks_pkg.environments.declared import requirements
from tasks_pkg.environments.declared.lock_files import compile_arguments
from tasks_pkg.environments.installed.distributions import Distribution, normalized, open_metadata
from tasks_pkg.environments.installed.installation import Installation
from tasks_pkg.model.environment import Environment, Package
from tasks_pkg.settings import Settings


def resolve_for_linux(
    installation: Installation, environment: Environment, settings: Settings
) -> dict[str, Package]:
    """Keep each version, but drop the dependencies of this system, and add those of Linux."""
    direct = {name: package for name, package in environment.packages.items() if package.build}
    # With ===, a Mac's PyTorch becomes the usual build for Linux, and never the one for the CPU.
    pins = {
        name: f"{name}==={package.version}"
        for name, package in environment.packages.items()
        if name not in direct
    }
    needs = {name: set(_needs(found)) for name, found in installation.distributions.items()}
    wanted = [pins[name] for name in _roots(needs, direct.keys()) if name in pins]
    wanted += [
        requirement
        for name in direct
        for requirement in open_metadata(installation.distributions[name].metadata).requires or ()
        if _name_in(requirement) not in direct and "extra ==" not in requirement
    ]
    failure = (
        "One of your packages cannot be had for Linux. "
        "Uninstall it, or give a requirements or lock file as the environment."
    )
    # Windows may not let uv read a temporary file that is still open here.
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder, "constraints.txt")
        constraints.write_text("\n".join(pins.values()), encoding="utf-8")
        arguments = [*compile_arguments(environment.python, settings), "-c", str(constraints)]
        output = uv.run(arguments, Path("/"), uv.variables(), failure, "\n".join(wanted))
    resolved = requirements.parse(output, environment.python).packages
    packages = {name: environment.packages.get(name, added) for name, added in resolved.items()}
    return dict(sorted((packages | direct).items()))


def _needs(distribution: Distribution) -> Iterator[str]:
    """Yield the names of what a distribution requires on any system, except for its extras."""
    for requirement in open_metadata(distribution.metadata).requires or ():
        if "extra ==" not in requirement:
            yield _name_in(requirement)


def _name_in(requirement: str) -> str:
    return normalized(Requirement(requirement).name)


def _roots(needs: dict[str, set[str]], also: Iterable[str]) -> list[str]:
    """Return distributions from which all the others follow. Those in `also` count as taken."""
    needed = set().union(*needs.values())
    roots: list[str] = []
    reached: set[str] = set()
    # Distributions that only require each other come last, and one of them then serves.
    for root in (*also, *sorted(needs, key=needed.__contains__)):
        if root not in reached:
            roots.append(root)
            unvisited = [root]
            while unvisited:
                reached.add(name := unvisited.pop())
                unvisited += needs.get(name, set()) - reached
    return roots
