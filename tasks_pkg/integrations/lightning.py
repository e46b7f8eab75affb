"""Gives each Lightning trainer in a job a callback that reports its metrics, whatever its loggers.

Lightning finds these factories through its entry points. Outside a job they give nothing.
"""

import itertools
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from tasks_pkg.model.values.to_json import number
from tasks_pkg.runtime.tracing import jobyard_loggers as loggers

_trainer_numbers = itertools.count()


def callbacks_for_lightning() -> list[object]:
    return _callbacks("lightning.pytorch")


def callbacks_for_pytorch_lightning() -> list[object]:
    return _callbacks("pytorch_lightning")


def _callbacks(package: str) -> list[object]:
    return [_callback(package, f"version_{next(_trainer_numbers)}")] if loggers.is_on() else []


def _callback(package: str, run: str) -> object:
    """Make a callback of one of Lightning's two packages, which refuse each other's."""
    base: Any = import_module(package).Callback

    class JobyardCallback(base):  # type: ignore[misc]
        def setup(self, trainer: Any, *_: Any, **__: Any) -> None:
            if trainer.is_global_zero:
                _Reporter.attach(trainer, run)

        def __reduce__(self) -> tuple[Any, ...]:
            return _callback, (package, run)  # The strategy ddp_spawn pickles the trainer.

    return JobyardCallback()


class _Reporter:
    """Stands in for the method through which a trainer gives metrics to its loggers.

    No public hook sees the same values at the same steps, and adding a logger would move the
    trainer's checkpoints. A Lightning without these private names is left as it is.
    """

    def __init__(self, trainer: Any, run: str, log_metrics: Any) -> None:
        self._trainer = trainer
        self._run = run
        self._log_metrics = log_metrics

    @classmethod
    def attach(cls, trainer: Any, run: str) -> None:
        connector: Any = getattr(trainer, "_logger_connector", None)
        log_metrics = getattr(connector, "log_metrics", None)
        if log_metrics and not isinstance(log_metrics, cls):
            connector.log_metrics = cls(trainer, run, log_metrics)

    def __call__(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        if metrics:
            self._report(metrics, step)
        self._log_metrics(metrics, step)

    def _report(self, metrics: Mapping[str, Any], step: float | None) -> None:
        """Report at the step that the loggers get, and with the epoch that they get."""
        trainer = self._trainer
        numbers = {name: number(value) for name, value in metrics.items()}
        values = {name: value for name, value in numbers.items() if value is not None}
        if step is None and (step := values.pop("step", None)) is None:
            values.setdefault("epoch", trainer.current_epoch)
            loop = trainer.fit_loop.epoch_loop
            step = getattr(loop, "_batches_that_stepped", trainer.global_step)
        loggers.note_scalars(self._run, step, values)
