"""Declares the launcher's settings to Hydra.

Every Hydra application imports this, also in a job that has none of Jobyard's dependencies. So it
lists the options itself, and a test compares the list with the table of options.
"""

import dataclasses
from typing import Any

from hydra.core.config_store import ConfigStore

OPTIONS = """
    name project tags note queue priority preemptible after always draft max_parallel shuffle env
    secrets environment image configs inputs in_place metrics auto_metrics sync sync_every outputs
    resume_args preload cpus memory gpus gpu_memory device timeout grace retries cache version
    """.split()  # noqa: SIM905 - a list would take a line for each


def register_config() -> None:
    fields = [
        ("_target_", str, "hydra_plugins.jobyard_launcher.JobyardLauncher"),
        ("_convert_", str, "all"),
        ("detach", bool, False),
        ("download", bool, True),
        *((name, Any, None) for name in OPTIONS),
    ]
    node = dataclasses.make_dataclass(
        "JobyardLauncherConf", fields, namespace={"__module__": __name__}
    )
    ConfigStore.instance().store("jobyard", node, group="hydra/launcher", provider="jobyard")
