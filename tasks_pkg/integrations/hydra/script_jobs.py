"""Turns the runs of a script that `hydra.main` decorates into commands that run it again.

The script then does all that it does at its top level, and Hydra composes each config from the
job's own snapshot, so the cache knows which files it came from.
"""

import functools
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import QuotedString
from omegaconf import DictConfig, OmegaConf

from tasks_pkg.integrations import hydra as bootstrap
from tasks_pkg.integrations.hydra.in_job import OVERRIDES_VARIABLE
from tasks_pkg.integrations.hydra.runs import Run
from tasks_pkg.model.sweeps.points import Point
from tasks_pkg.model.targets.flags import hydra_text
from tasks_pkg.project import discovery
from tasks_pkg.project.snapshot import take_snapshot

_ONLY_FOR_THE_SUBMITTER = re.compile(r"[+~]*hydra\.(launcher|sweeper|sweep|run|mode)\b")
_JOB_NUMBER = re.compile(r"""\bjob(\.|\.get\(['"]|\[['"])(num|id)\b""")


def is_script(config: DictConfig) -> bool:
    """Return whether the sweep comes from a script's command line. Only that sets the mode."""
    return config.hydra.mode is not None and discovery.main_script() is not None


class ScriptJobs:
    """Makes the command and the points for a sweep's runs. `home` is Jobyard's."""

    def __init__(self, config: DictConfig, home: Path) -> None:
        self._hydra = config.hydra
        self._home = home
        self._parser = OverridesParser.create()

    def command(self) -> list[str]:
        """Return the script's command line, without what differs between its jobs."""
        module = sys.modules["__main__"].__spec__
        script = ["-m", module.name] if module else [os.path.relpath(str(discovery.main_script()))]
        overrides: Any = OmegaConf.to_container(self._hydra.overrides)
        consumed = {*overrides["task"], *overrides["hydra"], "-m", "--multirun"}
        return [
            *("python3", "-m", bootstrap.__name__, *script),
            *(word for word in sys.argv[1:] if word not in consumed),
            *(word for word in overrides["hydra"] if not _ONLY_FOR_THE_SUBMITTER.match(word)),
        ]

    def point(self, run: Run, folder: Path | None) -> Point:
        """Return a run's point. With a `folder`, the job writes there and not in its workspace."""
        overrides = self._parser.parse_overrides(run.overrides)
        params = {item.get_key_element(): _plain(item.value()) for item in overrides}
        own = []
        if folder:
            own += [f"hydra.{key}.dir={hydra_text(str(folder))}" for key in ("sweep", "run")]
        # A run's number changes as a sweep grows, so it is in the cache key only if it is used.
        if folder or self._code_uses_number or _config_uses_number(run.config):
            own += [f"hydra.job.num={run.number}", f"hydra.job.id={run.number}"]
        env = {OVERRIDES_VARIABLE: json.dumps(own)} if own else {}
        # A hit could not fill a folder that is not in the pool.
        return Point(params, env=env, cache=False if folder else None)

    @functools.cached_property
    def _code_uses_number(self) -> bool:
        root = discovery.find_project(for_command=True, in_place=False).root
        entries = take_snapshot(root, [], self._home).entries
        sources = (root / name for name in entries if name.endswith(".py"))
        return any(
            _JOB_NUMBER.search(path.read_text(errors="replace"))
            for path in sources
            if path.is_file()
        )


def _config_uses_number(config: DictConfig) -> bool:
    values: Any = OmegaConf.to_container(config)
    hydra = values.pop("hydra")
    used = [values, hydra["job_logging"], hydra["callbacks"], hydra["job"]["env_set"]]
    return _JOB_NUMBER.search(repr(used)) is not None


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value
