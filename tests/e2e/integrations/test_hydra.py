"""Sweeps of an unchanged script through `hydra/launcher=jobyard`."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tasks_pkg.integrations.hydra import config
from tasks_pkg.model.options import OPTIONS
from tests.support.inside import until

TRAIN = """
import os, pathlib, hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

os.environ["ON_IMPORT"] = "top"

@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(cfg):
    print(OmegaConf.to_container(cfg, resolve=True))
    pathlib.Path(HydraConfig.get().runtime.output_dir, "model.txt").write_text(str(cfg.lr))
    return 1 / cfg.lr

if __name__ == "__main__":
    OmegaConf.register_new_resolver("twice", lambda value: 2 * value)
    main()
"""
FILES = {
    "train.py": TRAIN,
    "conf/config.yaml": "defaults: [_self_, net: small]\nlr: 1\nx: ${twice:${oc.env:ON_IMPORT}}",
    "conf/net/small.yaml": "width: 1",
    "conf/net/large.yaml": "width: 9",
}
LAUNCH = [sys.executable, "train.py", "-m", "hydra/launcher=jobyard"]


@pytest.fixture
def sweep(pool, project):
    project.write(FILES)

    def sweep(*words, code=0, launch=LAUNCH):
        done = subprocess.run([*launch, *words], capture_output=True, text=True, timeout=120)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stderr if code else pool.list_batches()[0]

    return sweep


def test_the_launcher_has_every_option_that_a_config_can_hold():
    typed = [
        name for name, option in OPTIONS.items() if name == "after" or not option.holds_objects
    ]
    assert [name for name in typed if name != "flags"] == config.OPTIONS


def test_each_run_is_a_job_whose_folder_comes_back(sweep):
    options = "hydra.launcher.tags=[a,b]", "+hydra.launcher.env.A=1", "hydra.sweep.dir=out"
    batch = sweep("lr=2,4", "net=large", "+note='a=b, c'", "~x", *options)
    assert (batch.name, batch.results()) == ("train", [{"result": 0.5}, {"result": 0.25}])
    assert batch[0].params == {"lr": 2, "net": "large", "+note": "a=b, c", "~x": None}
    assert batch[0].tags == ["a", "b"]
    assert "{'lr': 2, 'net': {'width': 9}, 'note': 'a=b, c'}" in batch[0].logs()
    assert [Path(f"out/{number}/model.txt").read_text() for number in (0, 1)] == ["2", "4"]
    assert Path("out/0/.hydra/config.yaml").exists()


def test_a_wider_sweep_runs_only_what_is_new_or_has_changed(sweep, project):
    first = sweep("lr=2")
    assert "'x': 'toptop'" in first[0].logs()
    project.write({"conf/net/large.yaml": "width: 10"})
    wider = sweep("lr=1,2", "hydra.launcher.priority=high")
    assert [job.cached for job in wider] == [False, True], wider[1].why()
    assert sorted(path.read_text() for path in Path().rglob("model.txt")) == ["1", "2", "2"]
    assert any(path.startswith("multirun/") for path in wider[0].left_out())
    project.write({"conf/net/small.yaml": "width: 2"})
    assert not sweep("lr=2")[0].cached


@pytest.mark.parametrize(
    "files",
    [
        {"train.py": TRAIN.replace("1 / cfg.lr", "HydraConfig.get().job.num")},
        {
            "train.py": TRAIN.replace("1 / cfg.lr", "cfg.net.n"),
            "conf/net/small.yaml": "n: ${hydra:job.num}",
        },
    ],
)
def test_a_run_that_uses_its_number_is_not_served_by_another_number(sweep, project, files):
    project.write(files)
    sweep("lr=2")
    assert sweep("lr=1,2").results() == [{"result": 0}, {"result": 1}]


def test_a_module_and_a_config_that_chooses_the_launcher_work(sweep, project):
    chooses = "defaults: [config, override hydra/launcher: jobyard, _self_]\n"
    chooses += "hydra: {mode: MULTIRUN, launcher: {name: named}, sweeper: {params: {lr: '2,4'}}}"
    project.write({"conf/__init__.py": "", "conf/search.yaml": chooses})
    batch = sweep(launch=[sys.executable, "-m", "train", "--config-name", "search"])
    assert (batch.name, batch.results()) == ("named", [{"result": 0.5}, {"result": 0.25}])


def test_the_order_of_overrides_counts(sweep, project):
    project.write(
        {f"conf/{name}/x.yaml": f"# @package _global_\nlr: {lr}" for name, lr in ("a2", "b4")}
    )
    assert sweep("+a=x", "+b=x").results() == [{"result": 0.25}]
    other = sweep("+b=x", "+a=x")
    assert other.results() == [{"result": 0.5}]
    assert "the order of the overrides changed" in other[0].why()


def test_a_config_outside_the_project_counts(sweep, tmp_path):
    (folder := tmp_path / "configs").mkdir()
    for lr in 2, 4:
        (folder / "other.yaml").write_text(f"lr: {lr}")
        assert sweep("--config-dir", folder, "-cn", "other").results() == [{"result": 1 / lr}]


def test_a_config_group_that_is_linked_from_outside_counts(sweep, tmp_path):
    (folder := tmp_path / "group").mkdir()
    Path("conf/group").symlink_to(folder)
    for lr in 2, 4:
        (folder / "x.yaml").write_text(f"# @package _global_\nlr: {lr}")
        assert sweep("+group=x").results() == [{"result": 1 / lr}]


def test_a_folder_outside_the_project_is_filled_every_time(sweep, tmp_path):
    for _ in range(2):
        sweep(f"hydra.sweep.dir={tmp_path}/scratch")
        (tmp_path / "scratch/0/model.txt").unlink()


def test_a_variable_is_passed_on_when_asked_and_named_when_not(sweep, monkeypatch):
    monkeypatch.setenv("DATASET", "cifar")
    reads = "+data=${oc.env:DATASET,mnist}"
    assert "'data': 'cifar'" in sweep(reads, "hydra.job.env_copy=[DATASET]")[0].logs()
    said = subprocess.run([*LAUNCH, reads], capture_output=True, text=True).stderr
    assert "The config reads $DATASET" in said
    assert "ON_IMPORT" not in said


def test_a_linked_folder_comes_back_under_both_names(sweep, project):
    links = 'os.mkdir("a"); open("a/x", "w").close(); os.symlink("a", "z"); return'
    project.write({"train.py": TRAIN.replace("return", links)})
    sweep("hydra.sweep.dir=out", "hydra.job.chdir=true")
    assert sorted(map(str, Path("out/0").glob("?/x"))) == ["out/0/a/x", "out/0/z/x"]


def test_a_failure_ends_the_sweep_with_the_jobs_error(sweep):
    assert "ZeroDivisionError" in sweep("lr=0,1", code=1)


def test_a_wrong_option_gets_a_short_error(sweep):
    said = sweep("hydra.launcher.memory=lots", code=1)
    assert "memory='lots'" in said
    assert "Traceback" not in said


def test_it_detaches_when_asked_and_runs_the_code_as_it_was(sweep, pool, project):
    batch = sweep("lr=2", "hydra.launcher.detach=true", "hydra.launcher.draft=true")
    project.write({"train.py": "raise SystemExit(1)"})
    assert batch.launch().results(60) == [{"result": 0.5}]
    assert batch[0].clone({"lr": 4}).launch().result(60) == {"result": 0.25}


def test_ctrl_c_detaches_too(sweep, pool):
    words = [*LAUNCH, "hydra.launcher.queue=nowhere"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        until(lambda: "1 queued" in process.stderr.readline())
        os.kill(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
    assert pool.list_batches()[0].counts()["queued"] == 1
