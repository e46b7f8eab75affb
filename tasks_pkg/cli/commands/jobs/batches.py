"""Defines the commands that show batches, and that compare jobs in tables and reports."""

import os
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tasks_pkg.cli import completions
from tasks_pkg.cli.arguments import AsJson, connect, split_commas
from tasks_pkg.cli.filters import Filters, takes_filters
from tasks_pkg.cli.help import BATCHES, Commands
from tasks_pkg.client.display.console import say
from tasks_pkg.model.errors import InvalidInput, NotFound
from tasks_pkg.model.places.paths import with_slashes

if TYPE_CHECKING:
    from tasks_pkg.service.connection import Connection
    from tasks_pkg.service.reading.query import Named

commands = Commands(BATCHES)

_FORMATS = "Formats"
_NAMES_HELP = "Batches or jobs. A name means the newest batch of that name. With none, it searches."

Over = Annotated[
    list[str] | None,
    Option(metavar="PARAM", help="Group the jobs that differ only in these, such as seed."),
]
Highest = Annotated[
    str | None,
    Option("--max", metavar="METRIC", help="The best job has the highest value of this."),
]
Lowest = Annotated[
    str | None, Option("--min", metavar="METRIC", help="The best job has the lowest value of this.")
]


@commands.add("jobyard batches", name="batches")
def list_batches(
    mine: Annotated[bool, Option("--mine", help="Only your own batches.")] = False,
    as_json: AsJson = False,
) -> None:
    """List batches, with the newest last."""
    from tasks_pkg.cli.display import print_json
    from tasks_pkg.cli.render.batches import print_batches
    from tasks_pkg.service.views.batches import describe_batches

    connection = connect()
    batches = describe_batches(connection)[::-1]
    if mine:
        batches = [batch for batch in batches if batch.owner == connection.settings.owner]
    if as_json:
        print_json(batches)
    elif mine and not batches:
        say("You have no batches.")
    else:
        print_batches(batches)


@commands.add(
    "jobyard table grid --sort acc --desc",
    "jobyard table grid --over seed --max acc:max",
    "jobyard table grid baseline --over seed --columns name,lr,n,acc --latex",
    "jobyard table --where 'lr<0.1' --since 30d",
)
@takes_filters()
def table(
    filters: Filters,
    names: Annotated[
        list[str] | None,
        Argument(metavar="[BATCH]...", help=_NAMES_HELP, autocompletion=completions.batches),
    ] = None,
    over: Over = None,
    columns: Annotated[
        list[str] | None,
        Option("--columns", "-c", metavar="NAMES", help="Show only these, as in lr,loss:min,tag."),
    ] = None,
    sort: Annotated[
        str | None, Option(metavar="COLUMN", help="Sort by this column, lowest first.")
    ] = None,
    descending: Annotated[bool, Option("--desc", "-r", help="Sort the highest first.")] = False,
    highest: Highest = None,
    lowest: Lowest = None,
    as_json: Annotated[
        bool, Option("--json", help="Print JSON.", rich_help_panel=_FORMATS)
    ] = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.", rich_help_panel=_FORMATS)] = False,
    as_markdown: Annotated[
        bool, Option("--markdown", help="Print Markdown.", rich_help_panel=_FORMATS)
    ] = False,
    as_latex: Annotated[
        bool, Option("--latex", help="Print a tabular for LaTeX.", rich_help_panel=_FORMATS)
    ] = False,
) -> None:
    """Show a row for each job, or for each group of seeds.

    With --max or --min, only the best row is shown. A metric's name means its last value, and
    loss:min and acc:max mean its extremes.
    """
    from tasks_pkg.cli.render.tables import print_in_format
    from tasks_pkg.service.reading.tables import read_table
    from tasks_pkg.tables.goals import Goal
    from tasks_pkg.tables.table import Layout

    formats = {"--json": as_json, "--csv": as_csv, "--markdown": as_markdown, "--latex": as_latex}
    if len(given := [flag for flag in formats if formats[flag]]) > 1:
        raise InvalidInput(f"Choose one of {' and '.join(given)}.")
    wanted, goal = filters.checked_beside(names), Goal.if_given(highest, lowest)
    layout = Layout.of(split_commas(over), split_commas(columns), sort, descending, goal)
    connection = connect()
    found = read_table(connection, _resolve(connection, names), wanted, layout)
    print_in_format(found.only_best(goal) if goal else found, given[0] if given else None)


@commands.add(
    "jobyard report grid grid.html --max acc",
    "jobyard report grid baseline --over seed",
    "jobyard report --tag paper paper.html",
)
@takes_filters()
def report(
    filters: Filters,
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="[BATCH]... [FILE]",
            help=f"{_NAMES_HELP} Last comes the file or folder to write, if not report.html.",
            autocompletion=completions.batches,
        ),
    ] = None,
    over: Over = None,
    highest: Highest = None,
    lowest: Lowest = None,
) -> None:
    """Write a report of batches or jobs as one HTML file, and print its path."""
    from tasks_pkg.service.reading.reports import write_report
    from tasks_pkg.tables.goals import Goal
    from tasks_pkg.tables.table import Layout

    layout = Layout.of(split_commas(over), goal=Goal.if_given(highest, lowest))
    connection = connect()
    names, path = _split_off_path(connection, words or [], is_search=filters != Filters())
    wanted = filters.checked_beside(names)
    print(write_report(connection, _resolve(connection, names), wanted, layout, path))


def _resolve(connection: "Connection", names: list[str] | None) -> "list[Named] | None":
    from tasks_pkg.service.reading.query import resolve_batch_before_job

    return [resolve_batch_before_job(connection, name) for name in names] if names else None


def _split_off_path(
    connection: "Connection", words: list[str], *, is_search: bool
) -> tuple[list[str], str]:
    """Return the names among a report's arguments, and the path to write."""
    if len(words) < (1 if is_search else 2):
        return words, "report.html"
    *names, last = words
    is_folder = os.path.isdir(os.path.expanduser(last))
    try:
        _resolve(connection, [last])
    except NotFound:
        if is_folder or "." in last or "/" in with_slashes(last):
            return names, last
        raise
    if is_folder and len(names) == 1:  # Programs rely on `report BATCH FOLDER`.
        say(f"{last} is taken for the folder. To report on that batch too, add a file's name.")
        return names, last
    return words, "report.html"
