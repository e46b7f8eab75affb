"""Reads the exact requirements that uv writes, and writes an environment's for uv to install."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.markers import default_environment
from packaging.requirements import Requirement

from tasks_pkg.environments.credentials import without_credentials
from tasks_pkg.environments.installed.distributions import normalized
from tasks_pkg.model.environment import Environment, Package
from tasks_pkg.model.places.paths import path_in_url
from tasks_pkg.model.values.text import decode_text

PYTHON_LINE = re.compile(r"^# Python (3\.\d+)\s*$", re.MULTILINE)
"""A requirements file has no field for the version of Python, so ours have this comment."""

_INCLUDE = re.compile(r"\s*(?:-r|--requirement)[ =]*(\S+)")
_PIN = re.compile(r"\s*([\w.-]+)(?:\[.*?\])? *===? *([^\s;]+)")
_COMMIT = re.compile(r"@([0-9a-f]{12})[0-9a-f]*(?:#|$)")


@dataclass
class PackageListing:
    """Holds what a lock file or a resolution lists for Linux."""

    python: str
    packages: dict[str, Package] = field(default_factory=dict)
    paths: list[str] = field(default_factory=list)
    """The projects and wheels that it takes from this machine, perhaps relative to its file."""
    indexes: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    asks_for_cpu: bool = False
    """Whether the file itself names PyTorch's build for the CPU."""

    def add_url(self, name: str, url: str, version: str = "") -> None:
        """Add a package that is given by the URL of its repository or archive."""
        url = without_credentials(url)
        if url.startswith("file:"):
            self.paths.append(path_in_url(url))
            return
        commit = _COMMIT.search(url)
        build = commit[1] if commit else url.rpartition("/")[2]
        self.packages[normalized(name)] = Package(version, build, url)


def linux_markers(python: str) -> dict[str, str]:
    """Return the values of environment markers on a node. From another system, it is an x86."""
    here = {name: str(value) for name, value in default_environment().items()}
    if here["python_version"] != python:
        here |= {"python_version": python, "python_full_version": f"{python}.0"}
    if here["sys_platform"] != "linux":
        here["platform_machine"] = "x86_64"
    return here | {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux"}


def parse(text: str, python: str) -> PackageListing:
    """Read the output of `uv export` or `uv pip compile`, and keep the lines that suit a node."""
    listing, markers = PackageListing(python), linux_markers(python)
    for line in text.replace("\\\n", " ").splitlines():
        line, *hashes = map(str.strip, line.split("--hash="))
        flag, _, value = line.partition(" ")
        if flag in ("--index-url", "--extra-index-url"):
            listing.indexes.append(without_credentials(value))
        elif flag == "--find-links":
            listing.find_links.append(without_credentials(value))
        elif line and not line.startswith(("#", "--")):
            _add_requirement(listing, line.removeprefix("-e "), tuple(hashes), markers)
    return listing


def _add_requirement(
    listing: PackageListing, line: str, hashes: tuple[str, ...], markers: dict[str, str]
) -> None:
    wanted, _, marker = line.partition(" ; ")
    condition = Requirement(f"any ; {marker}").marker if marker else None
    if condition and not condition.evaluate(markers):
        return
    if wanted.startswith("file:"):
        listing.add_url("", wanted)
    elif not re.match(r"[\w.-]+(\[.*\])?(==| @ )", wanted):
        listing.paths.append(wanted)
    elif (requirement := Requirement(wanted)).url:
        listing.add_url(requirement.name, requirement.url)
    else:
        [exact] = requirement.specifier
        listing.packages[normalized(requirement.name)] = Package(exact.version, hashes=hashes)


def hashes_in(path: Path, text: str) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """Yield the name, version and hashes of each pin in a valid file and in those it includes."""
    for line in re.sub(r"\\(\r\n?|\n)", " ", text).splitlines():
        included, pin = _INCLUDE.match(line), _PIN.match(line)
        if included and (other := path.parent / included[1]).is_file():
            yield from hashes_in(other, decode_text(other.read_bytes(), other))
        elif pin and (hashes := re.findall(r"--hash[= ](\S+)", line.partition(" #")[0])):
            yield normalized(pin[1]), pin[2], tuple(hashes)


def lines_for(packages: Mapping[str, Package], wheels: str) -> Iterator[str]:
    """Yield a requirement for each package that conda does not supply. `wheels` is a folder.

    They use ===, because torch==2.6.0 would also accept the build 2.6.0+cpu.
    """
    for name, package in packages.items():
        if package.wheel:
            yield f"{wheels}/{package.wheel}"
        elif package.url:
            yield f"{name} @ {package.url}"
        elif not package.from_conda:
            hashes = (f" \\\n    --hash={digest}" for digest in package.hashes)
            yield f"{name}==={package.version}{''.join(hashes)}"


def lock_text(environment: Environment, wheels: str) -> str:
    """Return a requirements file that gives this environment. `wheels` has its shipped wheels."""
    lines = [f"# Python {environment.python}"]
    if environment.conda:
        lines.append("# First install these with conda, from a file that starts with @EXPLICIT:")
        lines += [f"#   {record['url']}" for record in environment.conda]
    lines += [f"--extra-index-url {url}" for url in environment.indexes]
    lines += [f"--find-links {url}" for url in environment.find_links]
    return "".join(f"{line}\n" for line in (*lines, *lines_for(environment.packages, wheels)))
