"""Prints a table of jobs or groups, in any of its formats."""

import sys

from tasks_pkg.cli.display import print_json, print_table
from tasks_pkg.client.display.console import say
from tasks_pkg.tables import export
from tasks_pkg.tables.table import Table


def print_in_format(table: Table, flag: str | None) -> None:
    """Print a table as the flag such as "--csv" asks, or else for a terminal."""
    if flag == "--json":
        print_json(table.rows)
    elif flag == "--csv":
        export.write_csv(table.rows, [column.name for column in table.columns], sys.stdout)
    elif not table.members:
        say("No job matches.")
    elif flag == "--markdown":
        print(export.to_markdown(table), end="")
    elif flag == "--latex":
        print(export.to_latex(table), end="")
    else:
        texts = export.text_columns(table)
        rows = zip(*(text.cells for text in texts), strict=True)
        print_table([text.column.name for text in texts], list(rows))
    for caveat in table.caveats:
        say(caveat)
