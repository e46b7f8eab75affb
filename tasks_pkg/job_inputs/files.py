"""Writes a job's configs and its pickled call as files."""

import io
import json
from pathlib import Path
from typing import Any

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.places.paths import below
from tasks_pkg.model.spec import Function, Spec
from tasks_pkg.runtime.wire import protocol
from tasks_pkg.store import Store
from tasks_pkg.store.blobs import payloads


def write_configs(spec: Spec, folder: Path, root: Path, cwd: Path) -> list[Path]:
    """Write each config to the configs' folder. Return the paths of those also in the project.

    A config that is named like a file takes that file's place, so that a script needs no change.
    """
    in_project = []
    for name, config in spec.options.configs.items():
        data = _config_text(name, config).encode(errors="surrogateescape")
        _replace_file(below(folder / protocol.CONFIGS, name), data)
        if Path(name).suffix and not spec.options.in_place:
            path = below(cwd, name)
            if not path.parent.resolve().is_relative_to(root):
                raise InvalidInput(f"The config {name!r} would be written through a link.")
            _replace_file(path, data)
            in_project.append(path)
    return in_project


def write_large_pickles(function: Function, folder: Path, store: Store) -> None:
    """Download the parts of a call that are too large to travel in its `Launch`."""
    for number, payload in enumerate([function.call, *function.overrides]):
        if payloads.inline(payload) is None:
            with open(folder / protocol.CALL.format(number), "wb") as file:
                file.writelines(store.blobs.read(payload))


def _replace_file(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(data)


def _config_text(name: str, config: Any) -> str:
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
