import json

import psutil
import pynvml
import pytest

from tasks_pkg import InvalidInput
from tasks_pkg.model.options import Options
from tasks_pkg.settings import Settings
from tests.support.stand_ins import pynvml as stand_in
from workers.resources import gpus
from workers.resources.host import Host

MB = 10**6
STAT = "anon 1\n{0}active_file 300000000\n{0}inactive_file 500000000\n"


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/lab/job",
            "sys/fs/cgroup/lab/job/memory.max": "max",
            "sys/fs/cgroup/lab/job/memory.current": "1",
            "sys/fs/cgroup/lab/memory.max": "1000000000",
            "sys/fs/cgroup/lab/memory.current": "950000000",
            "sys/fs/cgroup/lab/memory.stat": STAT.format(""),
            "sys/fs/cgroup/lab/cpu.max": "50000 100000",
        },
        {
            "proc/self/cgroup": "0::/user",
            "sys/fs/cgroup/user/memory.max": "max",
            "sys/fs/cgroup/user/memory.high": "1000000000",
            "sys/fs/cgroup/user/memory.current": "950000000",
            "sys/fs/cgroup/user/memory.stat": STAT.format(""),
            "sys/fs/cgroup/user/cpu.max": "50000 100000",
        },
        {
            "proc/self/cgroup": "4:memory:/docker/unseen\n2:cpu,cpuacct:/docker/unseen",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000000000",
            "sys/fs/cgroup/memory/memory.usage_in_bytes": "950000000",
            "sys/fs/cgroup/memory/memory.stat": STAT.format("total_"),
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "50000",
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
        },
    ],
    ids=["v2", "high", "v1"],
)
def test_a_containers_limit_counts_and_its_page_cache_is_free(project, files):
    assert Host(project.root).memory()[0] == psutil.virtual_memory().total
    project.write(files | {"proc/vmstat": "pgfault 9\noom_kill 2"})
    host = Host(project.root)
    assert (host.memory(), host.cpus(), host.kernel_kills()) == ((1000 * MB, 850 * MB), 0.5, 2)


def test_the_part_of_zfss_cache_that_it_would_give_up_is_free(project, monkeypatch):
    machine = psutil.virtual_memory()._replace(available=100 * MB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    table = f"name  type data\nc_min  4  {200 * MB}\nsize  4  {900 * MB}\nhdr_size  4  7\n"
    project.write({"proc/spl/kstat/zfs/arcstats": table})
    assert Host(project.root).memory().free == 800 * MB


@pytest.fixture
def nvml(tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "pynvml", stand_in)
    monkeypatch.setenv("FAKE_NVML", str(tmp_path / "nvml.json"))

    def describe(gpus, **state):
        (tmp_path / "nvml.json").write_text(json.dumps({"gpus": gpus, **state}))

    return describe


def test_the_stand_in_has_the_real_librarys_names_and_codes():
    for name in (name for name in vars(stand_in) if name.lower().startswith("nvml")):
        real = getattr(pynvml, name)
        assert callable(real) or real == getattr(stand_in, name)


@pytest.mark.parametrize(
    ("mask", "indexes"),
    [
        (None, "0123"),
        ("3, 2", "23"),
        ("GPU-2222,GPU-33333333-abcd", "23"),
        ("", ""),
        ("1,-1,2", "1"),
        ("7", ""),
    ],
)
def test_cudas_mask_is_read_by_index_or_uuid(nvml, mask, indexes):
    nvml(gpus=[{"total": 8000 * MB}] * 4)
    assert "".join(gpu.index for gpu in gpus.Gpus(None, mask).gpus) == indexes


def test_nvmls_errors_cost_only_the_gpu_that_has_them(nvml):
    good = {"total": 8000 * MB, "processes": {"7": None}}
    broken = [
        {"error": error}
        for error in (stand_in.NVML_ERROR_NO_PERMISSION, stand_in.NVML_ERROR_NOT_SUPPORTED)
    ]
    nvml(gpus=[*broken, good, good])
    found = gpus.Gpus(None, None)
    assert [(gpu.index, gpu.memory) for gpu in found.gpus] == [
        ("1", 0),
        ("2", 8000 * MB),
        ("3", 8000 * MB),
    ]
    nvml(gpus=[*broken, {"error": stand_in.NVML_ERROR_GPU_IS_LOST}, good])
    reading = found.read()
    assert (reading.free, reading.busy) == ({"2": 0, "3": 7744 * MB}, ["2"])
    assert reading.errors == {"2": "error 15"}
    assert found.use_by_process() == {7: {"3": 0}}

    nvml(gpus=[good], init_error=stand_in.NVML_ERROR_DRIVER_NOT_LOADED)
    assert gpus.Gpus(None, None).gpus == []
    assert [gpu.memory for gpu in gpus.Gpus({"0": 5}, None).gpus] == [5]


def test_a_masks_numbers_skip_a_gpu_that_cannot_be_opened(nvml):
    nvml(gpus=[{"error": stand_in.NVML_ERROR_NO_PERMISSION}, *[{"total": 8000 * MB}] * 2])
    assert [gpu.index for gpu in gpus.Gpus(None, "0").gpus] == ["1"]


@pytest.mark.parametrize(("old_driver", "usable"), [(False, 2244 * MB), (True, 2744 * MB)])
def test_the_drivers_own_memory_is_neither_usable_nor_use(nvml, old_driver, usable):
    nvml(gpus=[{"total": 3000 * MB, "reserved": 500 * MB}], old_driver=old_driver)
    found = gpus.Gpus(None, None)
    assert found.gpus[0].usable == usable
    assert found.read().free == {"0": 2244 * MB}
    assert bool(found.read().busy) == old_driver


def test_settings_and_options_take_their_documented_forms(monkeypatch):
    monkeypatch.setenv("JOBYARD_GPUS", "0:24GB, 1")
    assert Settings.load().gpus == {"0": 24_000 * MB, "1": 0}
    need = (
        Options()
        .updated({"device": "cuda:1", "gpu_memory": "2g", "memory": "Auto", "cpus": 0.5})
        .need
    )
    assert str(need) == "0.5 CPUs, measured memory, 2 GB of GPU 1"
    for wrong in (
        {"memory": 4},
        {"cpus": 0},
        {"device": "tpu"},
        {"device": 0, "gpus": 2},
        {"gpus": 0.5},
    ):
        with pytest.raises(InvalidInput):
            Options().updated(wrong)
