"""Describes a job's environment: a version of Python, and an exact list of packages."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from enum import StrEnum
from functools import cached_property
from typing import Any

from msgspec import Struct

from tasks_pkg.model.codec import encode

# The values of the option `environment` that are not paths. Only a clone takes the last.
MINE, NODE, ORIGINAL = "mine", "node", "original"

_MODULES_BY_PACKAGE = {
    "attrs": "attr",
    "beautifulsoup4": "bs4",
    "hydra-core": "hydra",
    "opencv-python": "cv2",
    "opencv-python-headless": "cv2",
    "opencv-contrib-python": "cv2",
    "pillow": "PIL",
    "protobuf": "google",
    "scikit-image": "skimage",
    "scikit-learn": "sklearn",
}


def _stem(name: str) -> str:
    """Return what a package's name and its module's have in common, as "yaml" of "PyYAML"."""
    return re.sub(r"^py(thon)?|-(py(thon)?|binary|[cg]pu|cuda\w+)$|[-_.]", "", name.lower())


class Package(Struct, frozen=True, omit_defaults=True):
    """One distribution. Unless a field says otherwise, it comes from an index."""

    version: str = ""
    """It is empty if a lock file gives only a URL."""
    build: str = ""
    """What tells apart two installs of one version, such as a commit or a digest of the files."""
    url: str = ""
    """The URL of its repository at one commit, or of its archive. It has no credentials."""
    hashes: tuple[str, ...] = ()
    wheel: str = ""
    """The file name of a wheel that is shipped through the pool."""
    blob: str = ""
    """The blob that holds that wheel."""
    is_local: bool = False
    """Whether it was installed from a path, so that no index has it."""
    from_conda: bool = False
    modules: tuple[str, ...] | None = None
    """The top-level modules that it has files of. A lock file does not say."""
    plugs_into: tuple[str, ...] = ()
    """The modules that may load it by an entry point, to judge by the names of its groups."""

    @property
    def pin(self) -> str:
        """The text that is equal for two installs if they have the same code."""
        return f"{self.version} ({self.build})".lstrip() if self.build else self.version


def providers(packages: Mapping[str, Package], modules: Iterable[str]) -> list[str]:
    """Return the packages that a job may use if it asks for these modules or their metadata."""
    if not (asked := set(modules)):
        return []
    stems = set(map(_stem, asked))

    def provides(name: str, package: Package) -> bool:
        if package.modules is None and _stem(_MODULES_BY_PACKAGE.get(name, name)) in stems:
            return True
        names = name.replace("-", "_"), *(package.modules or ()), *package.plugs_into
        return not asked.isdisjoint(names)

    return [name for name, package in packages.items() if provides(name, package)]


class Environment(Struct, frozen=True, omit_defaults=True, dict=True):
    """All that a node needs in order to build an environment. It is stored as a blob."""

    python: str
    """The minor version, such as "3.12"."""
    packages: dict[str, Package] = {}
    """The keys are normalized names. Jobyard itself is never among them."""
    conda: tuple[dict[str, Any], ...] = ()
    """For a conda environment, each package's record as conda writes it."""
    indexes: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    """These two list where a lock file says to look, besides where the node does."""
    programs: tuple[str, ...] = ()

    @cached_property
    def encoded(self) -> bytes:
        return encode(self)

    @cached_property
    def name(self) -> str:
        """The name of its blob."""
        return hashlib.sha256(self.encoded).hexdigest()

    @cached_property
    def pins(self) -> dict[str, str]:
        return {name: package.pin for name, package in self.packages.items()}

    @cached_property
    def versions(self) -> dict[str, str]:
        return {name: package.version for name, package in self.packages.items()}

    def has_same_packages(self, other: "Environment") -> bool:
        return (self.python, self.pins, self.conda) == (other.python, other.pins, other.conda)


class EnvironmentRequest(Struct, frozen=True, omit_defaults=True):
    """The environment to build for a job. Any job may need it, if nodes lack its packages."""

    name: str
    """The blob that holds the `Environment`."""
    python: str
    label: str = MINE
    """Where it came from: the submitter, or a file's path."""
    wheels: tuple[str, ...] = ()
    """The blobs of its shipped wheels."""
    editables: str | None = None
    """A snapshot of the editable installs that are outside the project, by their whole paths."""
    editable_modules: tuple[str, ...] = ()
    """The top-level modules in that snapshot."""
    paths: tuple[str, ...] = ()
    """The import paths of a lock file's local projects, in the form of `Origin.paths`."""
    problem: str | None = None
    """Why it cannot be built. Only a job that names no environment is submitted with one."""
    problem_on_gpu: str | None = None
    """Why it is not to be built for a job that asks for a GPU."""


class Source(StrEnum):
    """Where an attempt's Python came from."""

    SUBMITTER = "submitter"
    """The node has an interpreter at the submitter's path."""
    WORKER = "worker"
    NAMED = "named"
    """It has the environment that the job names."""
    DEFAULT = "default"
    """The job names none. One was built by the worker's setting, or after a failed import."""
    IMAGE = "image"


class RanWith(Struct, frozen=True, omit_defaults=True):
    """Says which environment an attempt had."""

    source: Source
    name: str | None = None
    """The blob that holds its `Environment`. A container has none."""
    image: str = ""
    """The digest of its container image."""


class Imported(Struct, frozen=True, omit_defaults=True):
    """The parts of its environment that a run depended on."""

    source: Source
    modules: tuple[str, ...] = ()
    """The top-level modules that it asked for, whether or not it found them."""
    python: str = ""
    """It is empty if the run did not use its own environment at all."""
    packages: dict[str, str] = {}
    """The pin of each distribution that it imported."""
    elsewhere: dict[str, dict[str, str]] = {}
    """The pins of what it imported from other folders of packages, as with another Python."""
    interpreter: str = ""
    """The path of its submitter's Python."""
    editables: str | None = None
    """The snapshot of outside editable installs that it was given."""
    image: str = ""
    """The digest of its container image, which stands for all the rest."""
