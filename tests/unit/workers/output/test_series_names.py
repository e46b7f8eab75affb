import pytest

from tasks_pkg.model.metrics import Curve
from workers.output.auto.names import Names


def assign(folders, earlier=()):
    """The names of the tag "loss" in these folders, in an attempt that follows another."""
    first = Names({})
    assigned = [first.assign("tensorboard", folder, "loss") for folder in earlier]
    names = Names({item.name: Curve(series=item.series) for item in assigned})
    names.event_folders.update(folders)
    return [names.assign("tensorboard", folder, "loss").name for folder in folders]


@pytest.mark.parametrize(
    ("folders", "names"),
    [
        (["runs/Dec31_17-20-01_host"], ["loss"]),
        (["logs/validation", "logs/train"], ["validation/loss", "loss"]),
        (["fold0", "fold1"], ["loss", "fold1/loss"]),
        (["logs/version_0", "logs/version_1"], ["loss", "run2/loss"]),
        (["runs", "runs/loss_train", "runs/loss/val"], ["loss", "loss/train", "loss/val"]),
        (["/scratch", "/scratch/loss_train"], ["loss", "loss/train"]),
        (["runs/loss_ablation"], ["loss"]),
    ],
)
def test_each_folder_has_a_curve_of_its_own(folders, names):
    assert assign(folders) == names


@pytest.mark.parametrize(
    ("earlier", "folders", "names"),
    [
        (["runs"], ["runs"], ["loss"]),
        (["outputs/2026-01-01/10-00-00/tb"], ["outputs/2026-01-02/09-30-00/tb"], ["loss"]),
        (["logs/version_0", "logs/version_1"], ["logs/version_2"], ["run2/loss"]),
        (["fold0", "fold1"], ["fold1", "fold2"], ["fold1/loss", "fold2/loss"]),
    ],
)
def test_a_resumed_job_continues_the_curve_that_it_was_writing(earlier, folders, names):
    assert assign(folders, earlier) == names


def test_a_tag_comes_from_only_one_kind_of_logger():
    names = Names({})
    assert names.assign("tensorboard", "tb", "loss").name == "loss"
    assert names.assign("csv", "csv", "loss") is None
