"""Does what a worker can to make its node well again."""

from workers.health.health import Health, Part
from workers.workspace.workdirs import WorkdirPool


def make_room_if_disk_fails(health: Health, workdirs: WorkdirPool) -> None:
    """Give back the disk space that the worker can spare, if the last probe of the disk failed.

    The probe must not do this itself, or a job that met the full disk would be blamed for it.
    """
    if Part.DISK in health.problems:
        workdirs.make_room()
