"""Verbs that look after a pool."""

from collections import Counter
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from tasks_pkg.cli.arguments import AsJson, ByProject, Yes, confirm, open_pool
from tasks_pkg.model.errors import InvalidInput, suggest

if TYPE_CHECKING:
    from tasks_pkg.service.prune import PruneReport

commands = typer.Typer()

_LISTED = 20


@commands.command()
def doctor(
    checks: Annotated[list[str] | None, Argument(metavar="[CHECK]...", help="Only these.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check the pool, and name each mend. Exit with 1 if there is a problem."""
    from tasks_pkg.cli.display import print_json, print_text
    from tasks_pkg.service.doctor import CHECKS, examine
    from tasks_pkg.settings import Settings

    for name in checks or ():
        if name not in CHECKS:
            raise InvalidInput(f"There is no check {name!r}. {suggest(name, CHECKS)}")
    findings = []
    for each in examine(Settings.load(), checks or []):
        findings.append(each)
        if not as_json:
            print_text(f"{each.verdict:<8} {each.check:<12} {each.text}")
    if as_json:
        print_json([each._asdict() for each in findings])
    if any(each.verdict == "problem" for each in findings):
        raise typer.Exit(1)


@commands.command()
def prune(
    older_than: Annotated[str, Option(help="Jobs that ended so long ago: 12h, 30d.")] = "30d",
    project: ByProject = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would go.")] = False,
    yes: Yes = False,
) -> None:
    """Remove old jobs, and the code and files that nothing refers to. It shows them, and asks."""
    from tasks_pkg.client.console import say
    from tasks_pkg.model.values.units import counted, parse_duration
    from tasks_pkg.service.prune import Pruner

    seconds = parse_duration(older_than, "--older-than")
    if seconds and not older_than.strip()[-1].isalpha():
        raise InvalidInput(f"--older-than {older_than} needs a unit, as in {older_than}d.")
    pruner = Pruner(open_pool().connection, seconds, project)
    haul = pruner.preview()
    cutoff = f"{datetime.now() - timedelta(seconds=min(seconds, 1e10)):%Y-%m-%d %H:%M}"
    of_project = "" if project is None else f" of the project {project!r}"
    say(f"Looking for jobs{of_project} that ended before {cutoff}.")
    _show(haul)
    if not haul:
        say("There is nothing to remove.")
    if dry_run:
        return
    if haul and not yes:
        confirm("Remove all this?")
    removed = pruner.remove(haul)
    if haul:
        say(f"Removed {counted(len(removed.jobs), 'job')}, and what nothing refers to.")


def _show(haul: "PruneReport") -> None:
    from tasks_pkg.cli.display import print_table
    from tasks_pkg.model.values.units import counted, show_size

    groups = Counter((state.project, state.name, state.status) for state in haul.jobs)
    rows = [[*group, f"{count:,}"] for group, count in groups.most_common(_LISTED)]
    if rows:
        print_table(["PROJECT", "NAME", "STATUS", "JOBS"], rows)
    if len(groups) > _LISTED:
        print(f"and {len(groups) - _LISTED:,} more kinds")
    if haul:
        print(
            f"To go: {counted(len(haul.jobs), 'job')} ({haul.cache_entries:,} in the cache), "
            f"{counted(len(haul.shard_sets), 'finished set')} of shards, "
            f"{show_size(haul.file_bytes)} of files, and {show_size(haul.blob_bytes)} of code and "
            "arguments."
        )
    if haul.spared:
        print(
            f"To stay: {counted(haul.spared, 'old job')} that others need, or share a batch with."
        )
