"""Lists the options as keywords, for editors and type checkers."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, TypedDict

from tasks_pkg.model.handles import Dependable
from tasks_pkg.model.values.units import Duration

_Path = str | os.PathLike[str]


class OptionKeywords(TypedDict, total=False):
    """The values that users may give, for editors and type checkers. None resets an option."""

    name: str | None
    project: str | None
    tags: str | Collection[str] | None
    note: str | None
    queue: str | None
    priority: str | None
    preemptible: bool | None
    after: Dependable | Collection[Dependable] | None
    always: bool | None
    draft: bool | None
    max_parallel: int | None
    shuffle: int | None
    callbacks: object
    env: Mapping[str, _Path | float | None] | Collection[str] | None
    secrets: str | Collection[str] | None
    environment: _Path | None
    image: _Path | None
    configs: Mapping[str, str | Mapping[str, Any] | None] | None
    inputs: _Path | Collection[_Path] | None
    in_place: bool | None
    flags: bool | Literal["hydra", "equals"] | None
    metrics: Mapping[str, str | re.Pattern[str]] | None
    auto_metrics: bool | None
    sync: _Path | Collection[_Path] | None
    sync_every: Duration | None
    outputs: _Path | Collection[_Path] | None
    resume_args: str | Sequence[str] | None
    preload: bool | str | Collection[str] | None
    cpus: float | None
    memory: int | str | None
    gpus: int | None
    gpu_memory: int | str | None
    device: int | str | None
    timeout: Duration | None
    grace: Duration | None
    retries: int | None
    cache: bool | Literal["refresh"] | None
    version: str | int | None
    cache_key: Callable[[dict[str, Any]], Mapping[str, Any]] | None
