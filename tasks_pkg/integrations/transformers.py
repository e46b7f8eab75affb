"""Reports the metrics of a Hugging Face Trainer. In a job, every Trainer gets this callback."""

import itertools
from collections.abc import Mapping
from typing import Any

from transformers.trainer_callback import TrainerCallback

from tasks_pkg.model.values.to_json import number
from tasks_pkg.runtime.tracing import jobyard_loggers as loggers

_trainer_numbers = itertools.count()


class JobyardCallback(TrainerCallback):  # type: ignore[misc]
    """Reports what a Trainer logs, under the names that it gives them in TensorBoard."""

    def __init__(self) -> None:
        self._run = f"version_{next(_trainer_numbers)}"

    def on_log(
        self, args: Any, state: Any, control: Any, logs: Mapping[str, Any] | None = None, **_: Any
    ) -> None:
        if state.is_world_process_zero and logs:
            numbers = {_tag(name): number(value) for name, value in logs.items()}
            values = {tag: value for tag, value in numbers.items() if value is not None}
            loggers.note_scalars(self._run, state.global_step, values)


def _tag(name: str) -> str:
    """Turn "eval_loss" into "eval/loss", and "loss" into "train/loss"."""
    phase, _, rest = name.partition("_")
    return f"{phase}/{rest}" if rest and phase in ("eval", "test") else f"train/{name}"
