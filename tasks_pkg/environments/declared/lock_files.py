"""Turns a lock file, a requirements file or a script's block into an exact list for Linux."""

import os
import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cachetools import LRUCache
from msgspec import structs
from packaging import pylock
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from tasks_pkg.environments import pytorch, uv
from tasks_pkg.environments.credentials import without_credentials
from tasks_pkg.environments.declared import requirements
from tasks_pkg.environments.declared.requirements import PackageListing
from tasks_pkg.environments.declared.script_blocks import block_of
from tasks_pkg.environments.installed.distributions import normalized
from tasks_pkg.model.environment import Package
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.text import decode_text, one_line
from tasks_pkg.model.values.units import show_size
from tasks_pkg.settings import Settings

_KINDS = "Give a uv.lock, a pylock.toml, a requirements file, or a script with a PEP 723 block."
_OTHER_FORMATS = (
    ".py",
    ".toml",
    ".yml",
    ".yaml",
    ".json",
    "poetry.lock",
    "pixi.lock",
    "Pipfile.lock",
)
_PYTHONS = [f"3.{minor}" for minor in (*range(11, 20), 10, 9, 8)]
"""If the submitter's Python does not suit a file, the first of these that does is taken."""
_EXACT_LIST = ["--no-header", "--no-annotate", "--emit-index-url", "--emit-find-links"]


_exact_listings: LRUCache[object, PackageListing] = LRUCache(16)
"""What was read from files that leave nothing to choose, by their paths and contents."""


def read_lock_file(path: str, python: str, settings: Settings) -> PackageListing:
    """Return what a file lists, with absolute paths. It is for `python`, if that is allowed."""
    text = re.sub(r"\r\n?", "\n", decode_text(_read_bytes(path), path))
    key = os.path.abspath(path), text, python
    if known := _exact_listings.get(key):
        return known
    listing = _Reader(path, python, settings).read(text)
    if _is_exact(listing, path, text):
        _exact_listings[key] = listing
    return listing


def _read_bytes(path: str) -> bytes:
    try:
        if os.path.getsize(path) > limits.LOCK_FILE:
            limit = show_size(limits.LOCK_FILE)
            raise InvalidInput(f"{path} is over {limit}, so it is no lock file. {_KINDS}")
        return Path(path).read_bytes()
    except OSError as error:
        raise InvalidInput(
            f"Cannot read the environment {path!r}: {error.strerror}. "
            f"{_KINDS} Or write mine or node."
        ) from None


def _is_exact(listing: PackageListing, path: str, text: str) -> bool:
    """Return whether the same text will give the same listing, whatever else changes."""
    if path.endswith(("uv.lock", ".toml")):
        return True
    refers_to_more = re.search(r"^\s*(-[rc]|--req|--con)", text, re.MULTILINE) or listing.paths
    pinned = {normalized(name) for name in re.findall(r"([\w.-]+)===?[\w.+!]+(?![\w.*])", text)}
    return not refers_to_more and pinned >= listing.packages.keys()


class _Reader:
    """Reads one file, with uv's help."""

    def __init__(self, path: str, python: str, settings: Settings) -> None:
        self._shown = path
        self._path = Path(os.path.abspath(path))
        self._python = python
        self._settings = settings
        self._variables = uv.variables()

    def read(self, text: str) -> PackageListing:
        name, folder = self._path.name, self._path.parent
        if name == "uv.lock":
            listing = self._export(self._toml(text), ["--frozen", "--project", str(folder)])
        elif pylock.is_valid_pylock_path(self._path):
            listing = self._select(self._toml(text))
        elif (block := block_of(text.encode())) is not None:
            listing = self._resolve_script(self._toml(block.decode()))
        elif name.endswith(_OTHER_FORMATS):
            raise InvalidInput(f"{self._shown} cannot describe an environment. {_KINDS}")
        else:
            listing = self._resolve_requirements(text)
        listing.paths = [os.path.realpath(folder / path) for path in listing.paths]
        listing.asks_for_cpu = "+cpu" in text or "/cpu" in text
        self._drop_our_sources(listing, without_credentials(text))
        return listing

    def _toml(self, text: str) -> dict[str, Any]:
        try:
            return tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise InvalidInput(f"{self._shown} has invalid TOML: {error}.") from None

    def _python_for(self, document: dict[str, Any]) -> str:
        wanted = str(document.get("requires-python", ""))
        try:
            allowed = SpecifierSet(wanted)
        except InvalidSpecifier:
            allowed = SpecifierSet("<0")
        for python in (self._python, *_PYTHONS):
            if any(f"{python}.{patch}" in allowed for patch in range(30)):
                return python
        raise InvalidInput(
            f"{self._shown} has requires-python = {wanted!r}, which no Python from 3.8 on meets. "
            'Write it as in ">=3.11".'
        )

    def _export(self, document: dict[str, Any], arguments: list[str]) -> PackageListing:
        output = self._run(["export", "--format", "requirements.txt", *_EXACT_LIST, *arguments])
        return requirements.parse(output, self._python_for(document))

    def _resolve_script(self, block: dict[str, Any]) -> PackageListing:
        # Only `uv export` knows a script's own lock and indexes, but it needs the right Python.
        if os.path.exists(f"{self._path}.lock"):
            return self._export(block, ["--script", str(self._path), "--frozen"])
        if isinstance(tools := block.get("tool"), dict) and "uv" in tools:
            flags = ["--no-hashes", *uv.source_flags(self._settings)]
            return self._export(block, ["--script", str(self._path), *flags])
        wanted = block.get("dependencies", [])
        if not isinstance(wanted, list):
            raise InvalidInput(f'{self._shown} must list its dependencies, as in ["numpy"].')
        return self._compile("\n".join(map(str, wanted)), self._python_for(block))

    def _resolve_requirements(self, text: str) -> PackageListing:
        if "@EXPLICIT" in text:
            raise InvalidInput(
                f"{self._shown} lists conda's packages, which only a conda environment of your own "
                'can bring. Make that, and submit from it with environment="mine".'
            )
        named = requirements.PYTHON_LINE.search(text)
        listing = self._compile(text, named[1] if named else self._python)
        # Resolving drops the file's hashes.
        for name, version, hashes in requirements.hashes_in(self._path, text):
            package = listing.packages.get(name)
            if package and f"{package.version}+".startswith(f"{version}+"):
                listing.packages[name] = structs.replace(package, hashes=hashes)
        return listing

    def _compile(self, text: str, python: str) -> PackageListing:
        arguments = compile_arguments(python, self._settings)
        try:
            output = self._run(arguments, text)
        except InvalidInput:
            if not (backend := pytorch.backend_in(text)):
                raise
            output = self._run([*arguments, "--torch-backend", backend], text)
        return requirements.parse(output, python)

    def _select(self, document: dict[str, Any]) -> PackageListing:
        """Read a pylock.toml (PEP 751). Which of a package's wheels fits is left to the node."""
        try:
            lock = pylock.Pylock.from_dict(document)
        except pylock.PylockValidationError as error:
            problem = one_line(without_credentials(str(error)), 300)
            raise InvalidInput(f"{self._shown} is not a valid lock file: {problem}.") from None
        listing = PackageListing(self._python_for(document))
        markers: dict[str, Any] = {
            **requirements.linux_markers(listing.python),
            "extras": frozenset(),
            "dependency_groups": frozenset(lock.default_groups or ()),
        }
        for package in lock.packages:
            if not package.marker or package.marker.evaluate(markers, context="lock_file"):
                _add_locked(listing, package)
        return listing

    def _drop_our_sources(self, listing: PackageListing, text: str) -> None:
        """Keep only the indexes that the file adds, since a node has its own configuration."""
        configured = self._sources(uv.source_flags(self._settings), self._variables)
        built_in = self._sources(["--no-config", "--no-cache"], {})
        ours = {url for url in configured if url not in text} | built_in

        def added(urls: list[str]) -> list[str]:
            others = dict.fromkeys(url for url in urls if url.rstrip("/") not in ours)
            return [url if "://" in url else str(self._path.parent / url) for url in others]

        listing.indexes, listing.find_links = added(listing.indexes), added(listing.find_links)

    def _sources(self, flags: list[str], variables: dict[str, str]) -> set[str]:
        """Return the indexes and folders of wheels that uv has with these flags and variables."""
        arguments = ["pip", "compile", "-", "--python", sys.executable, *_EXACT_LIST, *flags]
        output = uv.run(arguments, Path("/"), variables, "uv's configuration cannot be used.")
        listing = requirements.parse(output, self._python)
        return {url.rstrip("/") for url in (*listing.indexes, *listing.find_links)}

    def _run(self, arguments: list[str], stdin: str = "") -> str:
        failure = f"The environment {self._shown} cannot be resolved for Linux."
        return uv.run(arguments, self._path.parent, self._variables, failure, stdin)


def compile_arguments(python: str, settings: Settings) -> list[str]:
    """Return the arguments with which uv resolves the requirements on its stdin, for a node."""
    node = requirements.linux_markers(python)
    target = ["--python-version", node["python_full_version"]]
    target += ["--python-platform", f"{node['platform_machine']}-manylinux_2_34"]
    flags = [*_EXACT_LIST, *uv.source_flags(settings)]
    return ["pip", "compile", "-", "--python", sys.executable, *target, *flags]


def _add_locked(listing: PackageListing, package: pylock.Package) -> None:
    version = str(package.version or "")
    if source := package.directory or package.archive or package.vcs:
        url = getattr(source, "url", None)
        if not url:
            listing.paths.append(os.path.join(source.path or ".", source.subdirectory or ""))
            return
        if package.vcs:
            url = f"{package.vcs.type}+{url}@{package.vcs.commit_id}"
        fragment = f"#subdirectory={source.subdirectory}" if source.subdirectory else ""
        listing.add_url(package.name, url + fragment, version)
        return
    if not version:
        raise InvalidInput(f"The lock file gives no version for {package.name}. Make it again.")
    fits = rf"-(py3|py2\.py3|cp{listing.python.replace('.', '')}|\w+(?=-abi3))-\w+-(any|\w*linux)"
    if not (
        package.sdist or any(re.search(fits, wheel.filename) for wheel in package.wheels or ())
    ):
        raise InvalidInput(
            f"The lock file has no wheel of {package.name} for Python {listing.python} on Linux. "
            "Make it again for those, as with `uv pip compile --universal`."
        )
    listing.packages[package.name] = Package(version, hashes=tuple(_hashes_of(package)))
    if package.index:
        listing.indexes.append(without_credentials(package.index))


def _hashes_of(package: pylock.Package) -> Iterator[str]:
    of_wheels = (wheel.hashes for wheel in package.wheels or ())
    for hashes in (*of_wheels, package.sdist.hashes if package.sdist else {}):
        yield from (f"{algorithm}:{digest}" for algorithm, digest in hashes.items())
