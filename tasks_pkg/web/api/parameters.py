"""Declares the values that several routes take."""

from typing import Annotated

from litestar.di import NamedDependency
from litestar.params import FromPath, QueryParameter, SkipValidation

from tasks_pkg.model.errors import InvalidInput, suggest
from tasks_pkg.model.record import Record
from tasks_pkg.service.connection import Connection
from tasks_pkg.service.reading import query
from tasks_pkg.web.responses import AnyRequest

MOST_NAMED_JOBS = 1000
_NOT_IN_THE_QUERY = {"data", "job", "pool", "request", "streams"}

Pool = NamedDependency[SkipValidation[Connection]]
Job = NamedDependency[SkipValidation[Record]]

Search = Annotated[str, QueryParameter(description="Conditions, such as `acc>0.9 lr=0.1`.")]
Statuses = Annotated[list[str] | None, QueryParameter(description="Any of these statuses.")]
Batch = Annotated[str | None, QueryParameter(description="A batch's id or name.")]
Owner = Annotated[str | None, QueryParameter(description="Only this owner's jobs.")]
Over = Annotated[
    list[str] | None,
    QueryParameter(description="Group the jobs that differ only in these.", max_items=20),
]


def split_commas(texts: list[str] | None) -> list[str]:
    return [word for text in texts or () for word in text.split(",")]


def find_job(pool: Pool, id: FromPath[str]) -> Record:
    """Provide the record of the job whose id, or the start of it, is in the path."""
    return query.get_record(pool, query.resolve_job(pool, id))


async def refuse_unknown_parameters(request: AnyRequest) -> None:
    """Refuse a mistyped filter, which would otherwise match every job."""
    known = request.route_handler.parsed_fn_signature.parameters.keys() - _NOT_IN_THE_QUERY
    if unknown := request.query_params.keys() - known:
        name = min(unknown)
        raise InvalidInput(f"This route has no parameter {name!r:.80}. {suggest(name, known)}")
