"""Warns of a hit whose run looked for a file that the project now has, but does not ship.

The hit is right, because a run would not find that file either. But its user expects otherwise.
"""

import posixpath

from tasks_pkg.model.codec import decode
from tasks_pkg.model.reads import Reads
from tasks_pkg.model.record import Record
from tasks_pkg.model.spec import Manifest
from tasks_pkg.project.exclusions import module_files, say_looked_for, withheld
from tasks_pkg.store import Store


def warn_of_hit(store: Store, record: Record) -> list[str]:
    """Return a sentence for each file that a hit left out, and that its source looked for."""
    state, origin = record.state, record.spec.origin
    if not (state.source and state.key and origin.snapshot):
        return []
    (bucket,) = store.entries.buckets([state.key])
    entry = next((entry for entry in bucket.entries if entry.job == state.source.id), None)
    if entry is None or entry.reads is None or entry.code == origin.snapshot:
        return []
    reads = decode(store.blobs.get(entry.reads), Reads)
    left_out = withheld(decode(store.blobs.get(origin.snapshot), Manifest).left_out)
    sought = {path for path, module in module_files(left_out) if module in reads.imports}
    sought |= left_out.keys() & reads.probed
    own_files = store.outputs.files(state.output)
    return [
        say_looked_for(path, path, left_out[path], origin.folder)
        for path in sorted(sought)
        if posixpath.relpath(path, origin.folder) not in own_files
    ]
