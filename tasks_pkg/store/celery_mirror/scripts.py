"""The arguments of the scripts in this folder, which the monitor runs."""

from collections.abc import Sequence

from tasks_pkg.store.scripting.script import Script


class ObeyBackend(Script, frozen=True):
    jobs: Sequence[str]


class CountListeners(Script, frozen=True):
    pass


class BriefListeners(Script, frozen=True):
    jobs: Sequence[str]
