"""Records which parts of its project an attempt used, which decides when a cache entry is valid."""

from msgspec import Struct

from tasks_pkg.model.environment import Imported


class Reads(Struct, frozen=True, omit_defaults=True):
    """The paths that an attempt used, relative to the project's root."""

    files: tuple[str, ...] = ()
    """The files that it read."""
    listed: tuple[str, ...] = ()
    """The folders that it listed."""
    probed: tuple[str, ...] = ()
    """The paths whose status it asked for. They need not exist."""
    imports: tuple[str, ...] = ()
    """Each place where Python looked for a module, as a folder and a name, such as "src/numpy"."""
    live: tuple[str, ...] = ()
    """The files that it read in the submitter's own project, which may have changed since."""
    unshipped: tuple[str, ...] = ()
    """The absolute paths of the code that it used, and that neither snapshot nor key covers."""
    untraced: str = ""
    """Where it may have run a Python without the tracer, whose imports are then unknown."""
    everything: bool = False
    """Whether its reads are unknown, so that the whole project counts as read."""
    imported: Imported | None = None
    """What it used of its environment. Jobyard 0.1 did not record that."""

    def __or__(self, other: "Reads") -> "Reads":
        return Reads(
            files=_union(self.files, other.files),
            listed=_union(self.listed, other.listed),
            probed=_union(self.probed, other.probed),
            imports=_union(self.imports, other.imports),
            live=_union(self.live, other.live),
            unshipped=_union(self.unshipped, other.unshipped),
            untraced=self.untraced or other.untraced,
            everything=self.everything or other.everything,
            imported=self.imported or other.imported,
        )


def _union(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted({*first, *second}))
