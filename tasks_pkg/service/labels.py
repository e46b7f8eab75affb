"""Changes the names, notes and tags of jobs and batches, at any time."""

from collections.abc import Sequence
from functools import partial

from msgspec import structs

from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.options import parsers
from tasks_pkg.service import control
from tasks_pkg.service.connection import Connection
from tasks_pkg.store.jobs.scripts import Labels


def check_labels(
    name: object = None,
    note: object = None,
    tags: object = None,
    add_tags: object = (),
    remove_tags: object = (),
) -> Labels:
    """Check a user's values, and return the change that they ask for."""
    labels = Labels(
        name=None if name is None else parsers.label(name, "name"),
        note=None if note is None else parsers.note(note, "note"),
        tags=None if tags is None else parsers.labels(tags, "tag"),
        added_tags=parsers.labels(add_tags, "tag"),
        removed_tags=parsers.labels(remove_tags, "tag"),
    )
    if both := set(labels.added_tags) & set(labels.removed_tags):
        raise InvalidInput(f"The tag {min(both)!r} cannot be both added and removed.")
    return labels


def relabel(connection: Connection, job: str, labels: Labels) -> None:
    relabel_jobs(connection, [job], labels, control.raise_refusal)


def relabel_batch(connection: Connection, batch: str, labels: Labels) -> None:
    relabel_jobs(connection, [], labels, whole_batches=[batch])


def relabel_jobs(
    connection: Connection,
    jobs: Sequence[str],
    labels: Labels,
    report: control.Report | None = None,
    whole_batches: Sequence[str] = (),
) -> None:
    """Change some jobs, and some batches with all their jobs.

    When a batch is renamed, a job that has a name of its own keeps that.
    """
    store, done = connection.store, set()
    for batch in dict.fromkeys(whole_batches):
        of_members = structs.replace(labels, old_name=store.batches.state(batch).name)
        members = store.batches.members(batch)
        control.apply(members, partial(store.jobs.relabel, labels=of_members), report)
        done.update(members)
        if labels.name:  # This comes last, so that an interrupted change can be repeated.
            store.batches.rename(batch, labels.name)
    rest = [job for job in jobs if job not in done]
    control.apply(rest, partial(store.jobs.relabel, labels=labels), report)
