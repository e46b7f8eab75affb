"""The `cache` verb."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from tasks_pkg.cli.arguments import (
    AsJson,
    ByProject,
    ByTag,
    Everything,
    JobIds,
    open_pool,
    pick_jobs,
)

if TYPE_CHECKING:
    from tasks_pkg.store.cache.entries import Savings

commands = typer.Typer()
cache = typer.Typer(help="List, count and forget cached results.")
commands.add_typer(cache, name="cache")

Limit = Annotated[int, Option("--limit", "-l", min=1, help="Only the newest.")]


@cache.callback(invoke_without_command=True)
def _by_default(context: typer.Context, limit: Limit = 50, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        ls(limit, as_json)


@cache.command()
def ls(limit: Limit = 50, as_json: AsJson = False) -> None:
    """List the entries, with their hits and the time that those saved."""
    from tasks_pkg.cli.display import print_json, print_table
    from tasks_pkg.client.console import say
    from tasks_pkg.model.values.text import show_pairs
    from tasks_pkg.model.values.units import show_duration

    store = open_pool()._store
    records = list(store.records.get_many(store.entries.jobs(limit)))[::-1]
    buckets = store.entries.buckets([record.state.key or "" for record in records])
    hits = {entry.job: entry.hits for bucket in buckets for entry in bucket.entries}
    if as_json:
        print_json(
            [
                {"job": each.state.id, "name": each.state.name, "key": each.state.key}
                | {
                    "params": each.spec.params,
                    "elapsed": each.elapsed,
                    "hits": hits.get(each.state.id, 0),
                }
                for each in records
            ]
        )
        return
    rows = [
        [
            each.state.id,
            each.state.name,
            str(hits.get(each.state.id, 0)),
            show_duration(each.elapsed or 0),
            show_pairs(each.spec.params),
        ]
        for each in records
    ]
    print_table(["JOB", "NAME", "HITS", "TIME", "PARAMS"], rows)
    say(_describe(store.entries.savings()))


@cache.command()
def stats(as_json: AsJson = False) -> None:
    """Count the entries, the hits and the time saved."""
    from tasks_pkg.cli.display import print_json

    savings = open_pool()._store.entries.savings()
    print_json(savings._asdict()) if as_json else print(_describe(savings))


@cache.command()
def forget(
    ids: JobIds = None, project: ByProject = None, tag: ByTag = None, everything: Everything = False
) -> None:
    """Remove the entries that jobs made or came from. The jobs keep their results."""
    jobs = pick_jobs(ids, None, None, project, tag, everything)
    count = open_pool()._store.entries.forget([job.id for job in jobs])
    print(f"Forgot {count} {'entry' if count == 1 else 'entries'}.")


def _describe(savings: "Savings") -> str:
    from tasks_pkg.model.values.units import counted, show_duration

    entries = f"{savings.entries:,} {'entry' if savings.entries == 1 else 'entries'}"
    return f"{entries}; {counted(savings.hits, 'hit')} saved {show_duration(savings.seconds)}."
