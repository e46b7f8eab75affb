"""Defines the commands that check, measure and prune a pool."""

from datetime import datetime
from typing import Annotated

import typer
from typer import Argument, Option

from tasks_pkg.cli.arguments import AsJson, Yes, connect
from tasks_pkg.cli.confirmation import confirm, mention_others
from tasks_pkg.cli.filters import ByProject, Filters, takes_filters
from tasks_pkg.cli.help import MAINTAIN, Commands
from tasks_pkg.client.display.console import say

commands = Commands(MAINTAIN)


@commands.add("jobyard doctor", "jobyard doctor monitor queues")
def doctor(
    checks: Annotated[
        list[str] | None, Argument(metavar="[CHECK]...", help="Run only these checks.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check the pool, and say how to fix each problem.

    It exits with 1 if there is a problem. It starts nothing, not even the pool on this machine.
    """
    from tasks_pkg.cli.display import print_json, print_text
    from tasks_pkg.service.upkeep.doctor import examine
    from tasks_pkg.settings import Settings

    findings = []
    for finding in examine(Settings.load(), checks or ()):
        findings.append(finding)
        if not as_json:
            print_text(f"{finding.verdict:<8} {finding.check:<12} {finding.text}")
    if as_json:
        print_json(findings)
    if any(finding.verdict == "problem" for finding in findings):
        raise typer.Exit(1)


@commands.add("jobyard du", "jobyard du --mine --before 90d")
@takes_filters(without=["everything"])
def du(filters: Filters, as_json: AsJson = False) -> None:
    """Show the space that jobs take, by project, batch and owner."""
    from tasks_pkg.cli.display import print_json
    from tasks_pkg.cli.render.space import print_usage
    from tasks_pkg.service.upkeep.usage import measure_usage

    wanted = filters.checked()
    (print_json if as_json else print_usage)(measure_usage(connect(), wanted))


@commands.add(
    "jobyard prune --dry-run",
    "jobyard prune --older-than 7d --project vision --keep-tag paper --yes",
    "jobyard prune --files '*.ckpt' --files '!best.ckpt' --larger-than 100MB",
)
def prune(
    older_than: Annotated[
        str,
        Option(metavar="DURATION", help="Remove jobs that ended longer ago, such as 12h or 7d."),
    ] = "30d",
    project: ByProject = None,
    keep_tag: Annotated[
        list[str] | None, Option(metavar="TAG", help="Spare the jobs with this tag. Repeatable.")
    ] = None,
    files: Annotated[
        list[str] | None,
        Option(metavar="PATTERN", help="Keep the jobs, and drop only these files. Repeatable."),
    ] = None,
    larger_than: Annotated[
        str | None,
        Option(metavar="SIZE", help="Keep the jobs, and drop only files over this size."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would be removed.")] = False,
    yes: Yes = False,
) -> None:
    """Remove old jobs, and the code and files that nothing refers to.

    It shows what it would remove, and asks first.
    """
    from tasks_pkg.cli.render.space import print_prune_preview
    from tasks_pkg.model.values.units import counted
    from tasks_pkg.service.upkeep.cutoff import Cutoff, parse_age
    from tasks_pkg.service.upkeep.prune_files import FileFilter, pruner_for

    seconds, file_filter = parse_age(older_than, "--older-than"), FileFilter.of(files, larger_than)
    connection = connect()
    cutoff = Cutoff.of(connection, seconds, project, keep_tag or ())
    pruner = pruner_for(connection, cutoff, file_filter)
    preview = pruner.preview()
    of_project = "" if project is None else f" of the project {project!r}"
    moment = datetime.fromtimestamp(cutoff.before)
    say(f"Looking for jobs{of_project} that ended before {moment:%Y-%m-%d %H:%M}.")
    print_prune_preview(preview)
    touched = {state.id for state in preview.jobs} | {file.job for file in preview.files}
    mention_others(connection, list(touched))
    if not preview:
        say("There is nothing to remove.")
    if dry_run:
        return
    if preview and not yes:
        confirm("Remove all this?")
    # Even after an empty preview, this empties the trash and trims this machine's caches.
    removed = pruner.remove(preview)
    if preview and file_filter:
        say(f"Removed {counted(len(removed.files), 'file')}.")
    elif preview:
        say(f"Removed {counted(len(removed.jobs), 'job')}, and what nothing refers to.")


@commands.add("jobyard move-files", name="move-files")
def move_files() -> None:
    """Move jobs' files, large results and large code from Redis to the file store.

    Jobs can go on running meanwhile, and it is safe to interrupt.
    """
    from tasks_pkg.client.display.transfers import transfer_bar
    from tasks_pkg.model.values.units import counted, show_size
    from tasks_pkg.service.upkeep.move_files import move_files

    connection = connect()
    with transfer_bar("Moving") as on_progress:
        count, size = move_files(connection, on_progress)
    say(f"Moved {counted(count, 'file')} of {show_size(size)} in all out of Redis.")
