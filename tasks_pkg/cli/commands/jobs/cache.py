"""Defines the `cache` command and its subcommands."""

from typing import TYPE_CHECKING

import typer

from tasks_pkg.cli.arguments import (
    AsJson,
    JobIds,
    Limit,
    Yes,
    connect,
)
from tasks_pkg.cli.filters import Filters, Selection, takes_filters
from tasks_pkg.cli.help import MAINTAIN, Commands
from tasks_pkg.client.display.console import say

if TYPE_CHECKING:
    from tasks_pkg.service.views.cache import CacheStatsView

commands = Commands(MAINTAIN)
subcommands = commands.add_group(
    "cache",
    "List, count and forget cached results.\n\nWith no subcommand, it lists them.",
    "jobyard cache",
    "jobyard cache forget 3f2a",
)


@subcommands.app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, limit: Limit = 50, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        ls(limit, as_json)


@subcommands.add("jobyard cache ls --limit 10")
def ls(limit: Limit = 50, as_json: AsJson = False) -> None:
    """List the entries, with their hits and their running times."""
    from tasks_pkg.cli.display import print_json, print_table
    from tasks_pkg.model.values.text import show_pairs
    from tasks_pkg.model.values.units import show_duration
    from tasks_pkg.service import cache

    connection = connect()
    entries = cache.list_entries(connection, limit)[::-1]
    if as_json:
        print_json(entries)
        return
    rows = [
        [
            entry.job,
            entry.name,
            str(entry.hits),
            show_duration(entry.elapsed or 0),
            show_pairs(entry.params),
        ]
        for entry in entries
    ]
    print_table(["JOB", "NAME", "HITS", "TIME", "PARAMS"], rows)
    say(_describe(cache.stats(connection)))


@subcommands.add("jobyard cache stats")
def stats(as_json: AsJson = False) -> None:
    """Count the entries, the hits and the time saved."""
    from tasks_pkg.cli.display import print_json
    from tasks_pkg.service import cache

    totals = cache.stats(connect())
    if as_json:
        print_json(totals)
    else:
        print(_describe(totals))


@subcommands.add("jobyard cache forget 3f2a", "jobyard cache forget --project vision")
@takes_filters()
def forget(filters: Filters, ids: JobIds = None, yes: Yes = False) -> None:
    """Remove the entries that jobs made or came from.

    The jobs keep their results.
    """
    from tasks_pkg.service import cache

    selection = Selection(ids, filters)
    connection = connect()
    jobs = selection.jobs(connection)
    selection.confirm_others(connection, jobs, "Forget the results of", yes=yes)
    print(f"Forgot {_count_entries(cache.forget(connection, jobs))}.")


def _describe(totals: "CacheStatsView") -> str:
    from tasks_pkg.model.values.units import counted, show_duration

    saved = f"{counted(totals.hits, 'hit')} saved {show_duration(totals.seconds)}"
    return f"{_count_entries(totals.entries)}; {saved}."


def _count_entries(count: int) -> str:
    return f"{count:,} {'entry' if count == 1 else 'entries'}"
