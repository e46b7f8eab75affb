"""Defines the commands that show batches."""

from typing import Annotated

from typer import Argument, Option

from tasks_pkg.cli import completions
from tasks_pkg.cli.arguments import FILTERS, AsJson, ByStatus, connect, open_pool, split_commas
from tasks_pkg.cli.help import BATCHES, Commands
from tasks_pkg.client.display.console import say
from tasks_pkg.model.errors import InvalidInput
from tasks_pkg.model.states import Status

commands = Commands(BATCHES)

BatchName = Annotated[
    str,
    Argument(
        metavar="BATCH",
        help="A batch's id, or a name, which means the newest batch of that name.",
        autocompletion=completions.batches,
    ),
]
Highest = Annotated[
    str | None,
    Option("--max", metavar="METRIC", help="The best job has the highest value of this."),
]
Lowest = Annotated[
    str | None, Option("--min", metavar="METRIC", help="The best job has the lowest value of this.")
]


@commands.add("jobyard batches", name="batches")
def list_batches(as_json: AsJson = False) -> None:
    """List batches, with the newest last."""
    from tasks_pkg.cli.display import print_json
    from tasks_pkg.cli.render.batches import print_batches
    from tasks_pkg.service.views.batches import describe_batches

    batches = describe_batches(connect())[::-1]
    if as_json:
        print_json(batches)
    else:
        print_batches(batches)


@commands.add(
    "jobyard table grid --sort acc --desc", "jobyard table grid --where 'lr<0.1' --max acc"
)
def table(
    name: BatchName,
    sort: Annotated[
        str | None, Option(metavar="COLUMN", help="Sort by this column, lowest first.")
    ] = None,
    descending: Annotated[bool, Option("--desc", "-r", help="Sort the highest first.")] = False,
    where: Annotated[
        list[str] | None,
        Option(
            metavar="CONDITION",
            help="Only rows that meet this, such as 'acc>0.9'. It may use = != < <= > or >=.",
            rich_help_panel=FILTERS,
        ),
    ] = None,
    status: ByStatus = None,
    highest: Highest = None,
    lowest: Lowest = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
) -> None:
    """Show a row for each job of a batch.

    With --max or --min, only the best job is shown.
    """
    from tasks_pkg.cli.display import print_json
    from tasks_pkg.cli.render.batches import print_batch_table, print_csv
    from tasks_pkg.model.options import check_choice
    from tasks_pkg.service.reading.tables import batch_table
    from tasks_pkg.tables.goals import Goal

    if as_json and as_csv:
        raise InvalidInput("Choose one of --json and --csv.")
    statuses = [check_choice(Status, word, "--status") for word in split_commas(status)]
    pool = open_pool()
    found = batch_table(
        pool.connection,
        pool.get_batch(name).id,
        sort=sort,
        descending=descending,
        where=where or (),
        statuses=statuses,
        best_by=Goal.of(highest, lowest) if highest or lowest else None,
    )
    if as_json:
        print_json(found.rows)
    elif as_csv:
        print_csv(found)
    elif found.rows:
        print_batch_table(found)
    else:
        say("No job matches.")


@commands.add("jobyard report grid grid.html --max acc")
def report(
    name: BatchName,
    path: Annotated[
        str, Argument(metavar="[FILE]", help="The file to write, or a folder to write it in.")
    ] = "report.html",
    highest: Highest = None,
    lowest: Lowest = None,
) -> None:
    """Write a batch's report as one HTML file, and print its path."""
    print(open_pool().get_batch(name).report(path, max=highest, min=lowest))
