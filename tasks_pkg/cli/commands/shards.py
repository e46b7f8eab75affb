"""The `shards` verb."""

from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from tasks_pkg.cli.arguments import AsJson, open_pool
from tasks_pkg.model.errors import InvalidInput

if TYPE_CHECKING:
    from tasks_pkg import Shards

commands = typer.Typer()

_LISTED = 20
_BAR = 20


@commands.command()
def shards(
    set_id: Annotated[str | None, Argument(metavar="[ID]", help="One set, in full.")] = None,
    wait: Annotated[
        bool, Option("--wait", "-w", help="Show progress; exit with 1 if any fails.")
    ] = False,
    retry: Annotated[bool, Option("--retry", help="Put the failed shards back.")] = False,
    delete: Annotated[bool, Option("--delete", help="Remove the set.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the sets of shards, or show one's progress, counters and failures."""
    from tasks_pkg.cli.display import print_json, print_text
    from tasks_pkg.cli.following import detachable
    from tasks_pkg.model.values.text import show_value

    if set_id is None:
        if wait or retry or delete:
            raise InvalidInput("Name a set of shards for that. `jobyard shards` lists them.")
        return _list(open_pool().list_shards()[::-1], as_json)
    found = open_pool().get_shards(set_id)
    if delete:
        found.delete()
        return print(found.id, "deleted")
    if retry:
        found.retry()
    if wait:
        with detachable([]):
            found.wait()
    if as_json:
        failures = [each._asdict() for each in found.failures()]
        return print_json(_summary(found) | {"failures": failures})
    _list([found], as_json=False)
    progress = found.progress()
    for name, total in progress.counters.items():
        print_text(f"{name} = {show_value(total)}")
    for failure in found.failures(_LISTED):
        print_text(f"failed: {failure}")
    if progress.failed > _LISTED:
        print(f"and {progress.failed - _LISTED:,} more; see --json")
    return None


def _summary(found: "Shards") -> dict[str, Any]:
    progress = found.progress()
    return {"id": found.id, "finished": progress.ended == progress.size, **progress._asdict()}


def _list(sets: list["Shards"], as_json: bool) -> None:
    from tasks_pkg.cli.display import print_json, print_table
    from tasks_pkg.client.console import say

    if as_json:
        return print_json(list(map(_summary, sets)))
    if not sets:
        return say("There are no shards yet.")
    rows = []
    for each in sets:
        progress = each.progress()
        filled = _BAR * progress.ended // progress.size if progress.size else _BAR
        bar = f"[{'#' * filled:.<{_BAR}}]"
        rows.append([each.id, bar, *(f"{count:,}" for count in progress[:4])])
    return print_table(["ID", "PROGRESS", "TO DO", "DOING", "DONE", "FAILED"], rows)
