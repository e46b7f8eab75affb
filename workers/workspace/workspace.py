"""Lays out an attempt's folder: the project's copy, the configs and the call."""

import io
import json
import os
from pathlib import Path
from typing import Any

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.spec import Function, Spec
from tasks_pkg.model.values.paths import below
from tasks_pkg.project.fingerprint import stamp_of
from tasks_pkg.project.unpack import CodeCache
from tasks_pkg.runtime import protocol
from tasks_pkg.store import Store
from tasks_pkg.store.blobs import payloads
from workers.workspace.workdirs import Workdir


class Workspace:
    def __init__(self, workdir: Workdir, spec: Spec, store: Store, home: Path) -> None:
        self.folder = workdir.folder
        self._spec = spec
        self.copy = None
        self.top = self.root = Path(spec.origin.root)
        self.configs: dict[str, tuple[int, ...]] = {}
        """The paths of the project that configs have taken, each with its stamp."""
        if spec.origin.snapshot:
            self.copy = workdir.prepare(spec.origin, CodeCache(home / "code", store.blobs.read))
            self.top, self.root = self.copy.top, self.copy.root
        self.cwd = self.root if spec.origin.folder == "." else self.root / spec.origin.folder
        if self.copy:
            if spec.origin.folder not in self.copy.folders:
                self.cwd.mkdir(parents=True, exist_ok=True)
        elif not self.cwd.is_dir():
            raise JobyardError(
                f"It runs in place, and this node has no folder {self.cwd}. "
                "Mount it there, or submit without in_place."
            )
        for name, config in self._spec.options.configs.items():
            self._write_config(name, _as_text(name, config).encode(errors="surrogateescape"))
        if isinstance(target := self._spec.target, Function):
            for number, payload in enumerate([target.call, *target.overrides]):
                if payloads.inline(payload) is None:
                    with open(self.folder / protocol.CALL.format(number), "wb") as file:
                        file.writelines(store.blobs.read(payload))

    def is_untouched(self, name: str, status: os.stat_result) -> bool:
        if name in self.configs:
            return self.configs[name] == stamp_of(status)
        return self.copy is not None and self.copy.is_as_shipped(name, status)

    def _write_config(self, name: str, data: bytes) -> None:
        """One that is named like a file also takes that file's place, for an unchanged script."""
        paths = [below(self.folder / protocol.CONFIGS, name)]
        if Path(name).suffix and not self._spec.options.in_place:
            paths.append(path := below(self.cwd, name))
            if not path.parent.resolve().is_relative_to(self.root):
                raise JobyardError(f"The config {name!r} would be written through a link.")
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.write_bytes(data)
        for path in paths[1:]:
            self.configs[str(path.relative_to(self.root))] = stamp_of(path.lstat())


def _as_text(name: str, config: Any) -> str:
    if isinstance(config, str):
        return config
    if not name.endswith((".yaml", ".yml")):
        return json.dumps(config, indent=2) + "\n"

    from ruamel.yaml import YAML

    # Most scripts read YAML 1.1, to which JSON's 1e-05 is text and a bare no is false.
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.version, yaml.default_flow_style = (1, 1), False
    yaml.dump(config, text)
    return text.getvalue()
