"""Makes editable installs as the real tools do, without a package index.

The files are those that setuptools, Hatchling with editables, and scikit-build-core wrote, less the
code that plays no part here. Flit, PDM, Poetry and uv write the same `.pth` file as `path_file`.
"""

import json

SETUPTOOLS_FINDER = """
import sys
from importlib.machinery import ModuleSpec, PathFinder, all_suffixes
from importlib.util import spec_from_file_location
from pathlib import Path

MAPPING = {mapping!r}
NAMESPACES = {namespaces!r}
PATH_PLACEHOLDER = __name__ + ".__path_hook__"

class _EditableFinder:
    @classmethod
    def find_spec(cls, fullname, path=None, target=None):
        if fullname in MAPPING:
            stem = Path(MAPPING[fullname])
            for candidate in [stem / "__init__.py", *map(stem.with_suffix, all_suffixes())]:
                if candidate.exists():
                    return spec_from_file_location(fullname, candidate)
        parent = fullname.rpartition(".")[0]
        if parent in MAPPING:
            return PathFinder.find_spec(fullname, path=[MAPPING[parent]])

class _EditableNamespaceFinder:
    @classmethod
    def _path_hook(cls, path):
        if path == PATH_PLACEHOLDER:
            return cls
        raise ImportError

    @classmethod
    def find_spec(cls, fullname, target=None):
        if fullname in NAMESPACES:
            spec = ModuleSpec(fullname, None, is_package=True)
            spec.submodule_search_locations = [*NAMESPACES[fullname], PATH_PLACEHOLDER]
            return spec

def install():
    sys.meta_path.append(_EditableFinder)
    if NAMESPACES:
        sys.path_hooks.append(_EditableNamespaceFinder._path_hook)
        sys.path.append(PATH_PLACEHOLDER)
"""
TABLE_FINDER = """
import importlib.util, sys

class Finder:
    {table} = {files!r}

    @classmethod
    def find_spec(cls, fullname, path=None, target=None):
        if fullname in cls.{table}:
            return importlib.util.spec_from_file_location(fullname, cls.{table}[fullname])

sys.meta_path.insert({position}, Finder)
"""


class Installer:
    """Installs packages into a `Virtualenv`. Each method takes a name and the package's folder."""

    def __init__(self, virtualenv):
        self._packages = virtualenv.packages

    def path_file(self, name, folder):
        self._install(name, folder.parent, f"{folder.parent}\n")

    def egg_link(self, name, folder):
        self._write(f"{name}.egg-link", f"{folder.parent}\n.")
        self._write("easy-install.pth", f"{folder.parent}\n")
        metadata = folder.parent / f"{name}.egg-info"
        metadata.mkdir()
        (metadata / "PKG-INFO").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 7\n")

    def mapping(self, name, folder):
        """Install as setuptools does for `package-dir`, or for a module without its suffix."""
        finder = f"__editable___{name.replace('.', '_')}_1_finder"
        namespaces = {name.partition(".")[0]: []} if "." in name else {}
        source = SETUPTOOLS_FINDER.format(mapping={name: str(folder)}, namespaces=namespaces)
        self._write(f"{finder}.py", source)
        self._install(name, folder.parent, f"import {finder}; {finder}.install()")

    def link_tree(self, name, folder):
        """Install as setuptools does with `editable_mode=strict`."""
        tree = folder.parent / f"build/__editable__.{name}-1-py3-none-any"
        (tree / name).mkdir(parents=True)
        for file in folder.iterdir():
            (tree / name / file.name).symlink_to(file)
        self._install(name, folder.parent, f"{tree}\n")

    def exact(self, name, folder):
        """Install as Hatchling does with `dev-mode-exact`."""
        files = {name: f"{folder}/__init__.py"}
        self._write("editables/__init__.py", "")
        self._hook(name, folder, "editables.redirector", "_redirections", files, position=99)

    def scikit_build(self, name, folder):
        files = {f"{name}.{file.stem}": str(file) for file in folder.glob("*.py")}
        files[name] = files.pop(f"{name}.__init__")
        self._hook(name, folder, f"_editable_skbc_{name}", "known_source_files", files, position=0)

    def unknown_hook(self, name, folder):
        """Install with an import hook that Jobyard cannot read."""
        self._hook(
            name, folder, f"_{name}_hook", "own", {name: f"{folder}/__init__.py"}, position=0
        )

    def _hook(self, name, folder, module, table, files, position):
        source = TABLE_FINDER.format(table=table, files=files, position=position)
        self._write(f"{module.replace('.', '/')}.py", source)
        self._install(name, folder.parent, f"import {module}")

    def _install(self, name, project, line):
        self._write(f"{name}.pth", line)
        record = {"url": project.as_uri(), "dir_info": {"editable": True}}
        self._write(f"{name}-1.dist-info/direct_url.json", json.dumps(record))
        self._write(f"{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1\n")

    def _write(self, name, text):
        path = self._packages / name
        # Writing through one of the virtualenv's links would change the tests' own packages.
        for link in filter(type(path).is_symlink, (path.parent, path)):
            link.unlink()
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
