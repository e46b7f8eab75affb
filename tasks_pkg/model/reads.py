"""What a run read in its project."""

from typing import Any

from msgspec import Struct


class Reads(Struct, frozen=True, omit_defaults=True):
    """Paths relative to the root. With `everything`, what the run read is not known."""

    files: tuple[str, ...] = ()
    listed: tuple[str, ...] = ()
    probed: tuple[str, ...] = ()
    """Paths that it only asked about, which need not exist."""
    imports: tuple[str, ...] = ()
    """A folder and a module's name, as in "src/numpy", wherever Python looked for one."""
    live: tuple[str, ...] = ()
    """Files that it read in the submitter's own project, which may have moved on since."""
    everything: bool = False

    def __or__(self, other: "Reads") -> "Reads":
        names = ("files", "listed", "probed", "imports", "live")
        both: Any = {n: tuple(sorted({*getattr(self, n), *getattr(other, n)})) for n in names}
        return Reads(**both, everything=self.everything or other.everything)
