"""Real packages, on a node whose virtualenv has only Jobyard and cannot see the submitter's."""

import contextlib
import shutil
import subprocess
import sys

import pytest

from tests.support.cluster import REPOSITORY
from tests.support.environments.index import Index
from tests.support.environments.lab import Lab, builds_in, hiding, run_uv

OLDER = "redis==5.2.1", "msgspec==0.18.6", "cloudpickle==2.2.1", "packaging==23.2"


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    download = [sys.executable, "-m", "pip", "--quiet", "download", "--dest", folder]
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder],
        cwd=REPOSITORY,
        check=True,
    )
    [jobyard] = folder.iterdir()
    subprocess.run(
        [*download, "-c", REPOSITORY / "constraints.txt", jobyard, "scikit-learn"], check=True
    )
    subprocess.run([*download, *OLDER], check=True)
    return folder


@pytest.mark.long
def test_it_runs_the_digits_example_and_a_function_with_older_dependencies(
    wheels, index, cluster, project, tmp_path, monkeypatch
):
    def virtualenv(folder, *packages):
        run_uv("venv", "--clear", "--python", sys.executable, folder)
        run_uv("pip", "install", "--python", folder, *packages)

    with contextlib.closing(Index(wheels)) as real:
        monkeypatch.setenv("UV_DEFAULT_INDEX", real.url)
        lab = Lab(cluster, real, tmp_path, project)
        virtualenv(lab.submitter.folder, "jobyard", "scikit-learn")
        virtualenv(tmp_path / "node", "jobyard")
        cluster.worker(prefix=[*hiding(lab.own, project.root), tmp_path / "node/bin/python"])

        shutil.copy(REPOSITORY / "examples/digits/train.py", project.root)
        batch = lab.sweep("lr=0.01,0.001", "epochs=5", "--", "python", "train.py")
        assert all(result["acc"] > 0.5 for result in batch.results())
        assert (batch[0].files(), builds_in(*batch)) == (["model.joblib"], 1)

        project.write({"older.txt": "\n".join(OLDER)})
        [job] = lab.script("""
            import dataclasses
            @dataclasses.dataclass
            class Versions:
                found: list
            def versions():
                import msgspec, packaging, redis
                current_job().log(loss=1)
                return Versions([module.__version__ for module in (redis, msgspec, packaging)])
            print(pool.options(environment="older.txt").submit(versions).id)
        """)
        assert job.result().found == ["5.2.1", "0.18.6", "23.2"]
