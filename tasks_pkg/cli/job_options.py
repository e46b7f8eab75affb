"""The flags that set a job's options, declared once for every verb that submits."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tasks_pkg.cli import completions
from tasks_pkg.model.errors import InvalidInput, NotFound

if TYPE_CHECKING:
    from tasks_pkg import Batch, Job, Pool

Many = list[str] | None


def _flags(
    name: Annotated[str | None, Option("--name", "-n", help="A name to show.")] = None,
    queue: Annotated[
        str | None,
        Option("--queue", "-q", "-Q", help="[default: default]", autocompletion=completions.queues),
    ] = None,
    priority: Annotated[str | None, Option(help="high, normal or low.")] = None,
    project: Annotated[str | None, Option("--project", "-p", help="A label to filter by.")] = None,
    tags: Annotated[Many, Option("--tag", "-t", help="A label; may be repeated.")] = None,
    env: Annotated[Many, Option("--env", "-e", metavar="NAME=VALUE", help="A variable.")] = None,
    configs: Annotated[
        Many,
        Option("--config", metavar="NAME=FILE", help="Give the job this file's text, as NAME."),
    ] = None,
    inputs: Annotated[
        Many,
        Option("--input", "-i", metavar="PATH", help="Ship it, and count it in the cache key."),
    ] = None,
    metrics: Annotated[
        Many, Option("--metric", "-m", metavar="NAME=PATTERN", help="Read a curve from the output.")
    ] = None,
    timeout: Annotated[str | None, Option(help="The longest run, such as 2h.")] = None,
    grace: Annotated[str | None, Option(help="From SIGTERM to SIGKILL. [default: 30s]")] = None,
    retries: Annotated[int | None, Option(help="More tries after an error.")] = None,
    cpus: Annotated[float | None, Option(help="CPUs to reserve.")] = None,
    memory: Annotated[str | None, Option(metavar="SIZE|auto", help="Memory to reserve.")] = None,
    gpus: Annotated[int | None, Option(help="Whole cards.")] = None,
    gpu_memory: Annotated[
        str | None, Option(metavar="SIZE|auto", help="A share of a card.")
    ] = None,
    device: Annotated[str | None, Option(help="One card, by its index or UUID.")] = None,
    cache: Annotated[
        bool | None, Option("--cache/--no-cache", help="[default: in batches]")
    ] = None,
    refresh: Annotated[bool, Option("--refresh", help="Run, and replace what is cached.")] = False,
    version: Annotated[str | None, Option(help="Stands for the code in the cache key.")] = None,
    after: Annotated[
        Many, Option(metavar="JOB|BATCH|SHARDS", help="Start once it has completed.")
    ] = None,
    always: Annotated[bool, Option("--always", help="Start however those ended.")] = False,
    in_place: Annotated[
        bool, Option("--in-place", help="Ship nothing; run in this folder.")
    ] = False,
    no_flags: Annotated[bool, Option("--no-flags", help="Append no parameter as a flag.")] = False,
) -> dict[str, Any]:
    """The options that were given, checked before any pool is started for them."""
    from tasks_pkg.model.options import Options
    from tasks_pkg.model.values.literals import split_pairs

    if refresh and cache is False:
        raise InvalidInput("--refresh writes to the cache. Drop it, or --no-cache.")
    given = {
        "name": name,
        "queue": queue,
        "priority": priority,
        "project": project,
        "tags": tags,
        "env": split_pairs(env or (), "variable") or None,
        "configs": {key: _read(path) for key, path in split_pairs(configs or (), "config").items()}
        or None,
        "inputs": inputs,
        "metrics": split_pairs(metrics or (), "metric") or None,
        "timeout": timeout,
        "grace": grace,
        "retries": retries,
        "cpus": cpus,
        "memory": memory,
        "gpus": gpus,
        "gpu_memory": gpu_memory,
        "device": device,
        "cache": "refresh" if refresh else cache,
        "version": version,
        "always": always or None,
        "in_place": in_place or None,
        "flags": False if no_flags else None,
    }
    options = {key: value for key, value in given.items() if value is not None}
    Options().updated(options)
    return options | ({"after": after} if after else {})


def takes_job_options(verb: Callable[..., None]) -> Callable[..., None]:
    """Gives a verb the flags above in place of its `options` parameter."""
    shared = inspect.signature(_flags).parameters
    own = [each for each in inspect.signature(verb).parameters.values() if each.name != "options"]

    @functools.wraps(verb)
    def with_options(**given: Any) -> None:
        options = _flags(**{name: given.pop(name) for name in shared})
        verb(options=options, **given)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options


def resolved(pool: "Pool", options: dict[str, Any]) -> dict[str, Any]:
    """With handles in place of the ids and names of --after."""
    if "after" not in options:
        return options

    def find(word: str) -> object:
        try:
            return job_or_batch(pool, word)
        except NotFound as error:
            try:
                return pool.get_shards(word)
            except NotFound:
                raise error from None

    return options | {"after": list(map(find, options["after"]))}


def job_or_batch(pool: "Pool", word: str) -> "Job | Batch":
    found: list[Job | Batch] = []
    for get in (pool.get_job, pool.get_batch):
        try:
            found.append(get(word))
        except NotFound:
            continue
    if not found:
        raise NotFound(f"There is no job {word!r}, and no such batch. See `jobyard ls`.")
    if len(found) > 1:
        raise InvalidInput(
            f"{word!r} could be job {found[0].id} or batch {found[1].id}. Use that id."
        )
    return found[0]


def _read(path: str) -> str:
    from tasks_pkg.model.values.text import decode_text

    try:
        return decode_text(Path(path).read_bytes())
    except OSError as error:
        raise InvalidInput(f"Cannot read the config {path}: {error.strerror}.") from None
