"""The arguments of the scripts in this folder, which the monitor runs."""

from tasks_pkg.store.scripting.script import Script


class ObeyBackend(Script, frozen=True):
    pass


class BriefListeners(Script, frozen=True):
    newest: int
