"""Runs one point of a sweep, inside its job."""

import atexit
import json
import os
import runpy
import sys
from typing import Any

from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus, run_job, setup_globals
from hydra.experimental.callback import Callback
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from tasks_pkg.integrations.hydra.config import register_config
from tasks_pkg.model.values import limits
from tasks_pkg.model.values.to_json import plain

OUTPUT_FOLDER = "hydra_output"
"""This is a job's output folder. With the time in its name, no run would be a cache hit."""
OVERRIDES_VARIABLE = "JOBYARD_HYDRA_OVERRIDES"
"""It may have a JSON list of more overrides, which are no parameters of the job."""
_WRAPPER = "result"

_returned: list[object] = []


class ResultCallback(Callback):
    """Takes note of what the task function returns, which `hydra.main` discards."""

    def on_job_end(self, config: DictConfig, job_return: JobReturn, **kwargs: Any) -> None:
        if job_return.status is JobStatus.COMPLETED:
            _returned.append(job_return.return_value)


def run_script() -> None:
    """Run the script, or `-m` and the module, that the arguments name, as Python itself would."""
    register_config()
    atexit.register(_print_result)  # The first to be registered is the last to print.
    words = sys.argv[1:]
    is_module = words[0] == "-m"
    sys.argv = [*words[1 if is_module else 0 :], *_own_overrides()]
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        script = os.path.abspath(sys.argv[0])
        sys.path[0] = os.path.dirname(script)
        runpy.run_path(script, run_name="__main__")


def run_function(
    function: TaskFunction,
    context: HydraContext,
    singletons: Any,
    config: DictConfig,
    overrides: list[str],
) -> object:
    """Call a task function with a config that is composed already. `overrides` only labels it."""
    setup_globals()
    Singleton.set_state(singletons)
    return run_job(
        task_function=function,
        config=config,
        job_dir_key="hydra.sweep.dir",
        job_subdir_key="hydra.sweep.subdir",
        hydra_context=context,
    ).return_value


def return_value_in(result: Any) -> Any:
    """Return what a script's task function returned, given its job's result."""
    return result[_WRAPPER] if _is_wrapped(result) else result


def _own_overrides() -> list[str]:
    return [
        "hydra.mode=RUN",
        f"hydra.sweep.dir={OUTPUT_FOLDER}",
        "hydra.sweep.subdir=.",
        f"hydra.run.dir={OUTPUT_FOLDER}",
        f"++hydra.callbacks.jobyard._target_={__name__}.{ResultCallback.__name__}",
        *json.loads(os.environ.get(OVERRIDES_VARIABLE, "[]")),
    ]


def _print_result() -> None:
    """Print the return value as a command's result, which must be a JSON object."""
    if _returned and (value := plain(_returned[-1], limits.JSON_RESULT)) is not None:
        is_object = isinstance(value, dict) and not _is_wrapped(value)
        print(f"\n{json.dumps(value if is_object else {_WRAPPER: value})}", file=sys.__stdout__)


def _is_wrapped(value: object) -> bool:
    return isinstance(value, dict) and list(value) == [_WRAPPER]
