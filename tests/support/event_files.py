"""What TensorBoard's own reader finds in event files."""

from collections import defaultdict
from pathlib import Path

from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray


def scalars_in(folder):
    """The (step, value) pairs of each tag, in a folder's own event files."""
    reader = EventAccumulator(str(folder), {"tensors": 0}, purge_orphaned_data=False)
    reader.Reload()
    found = defaultdict(list)
    for tag in reader.PluginTagToContent("scalars"):
        for event in reader.Tensors(tag):
            found[tag].append((event.step, float(make_ndarray(event.tensor_proto))))
    return dict(found)


def event_files(folder):
    return sorted(Path(folder).rglob("*tfevents*"))


def histories(job):
    return {name: list(map(tuple, job.history(name))) for name in job.metrics}
