"""The suites that Hydra ships for the authors of launchers."""

import pytest
from hydra.test_utils import launcher_common_tests as suites

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True)
def _on_a_pool(shared):
    """Hydra's tests start the launcher themselves, and it finds the pool in the environment."""


@pytest.mark.parametrize(("launcher_name", "overrides"), [("jobyard", [])])
class TestLauncher(suites.LauncherTestSuite):
    pass


LAUNCHER = ["-m", "hydra/launcher=jobyard"]


@pytest.mark.parametrize(
    ("task_launcher_cfg", "extra_flags"), [({}, [*LAUNCHER, "hydra.launcher.in_place=true"])]
)
class TestIntegration(suites.IntegrationTestSuite):
    """Six of these require that a job's folders are the submitter's own, and not a copy."""


@pytest.mark.parametrize(("task_launcher_cfg", "extra_flags"), [({}, LAUNCHER)])
class TestIntegrationWithShippedCode(suites.IntegrationTestSuite):
    test_custom_sweeper_run_workdir = None
    test_get_orig_dir_multirun = None
    test_to_absolute_path_multirun = None
