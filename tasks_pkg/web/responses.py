"""Turns views into JSON, and errors into answers with a fitting status."""

import json
import logging
from typing import Any, TypeVar

from litestar import MediaType, Request, Response
from litestar.exceptions import HTTPException
from litestar.serialization import default_serializer
from litestar.types import Serializer

from tasks_pkg.model import errors
from tasks_pkg.model.codec import strictly_json

logger = logging.getLogger("jobyard")

_T = TypeVar("_T")
AnyRequest = Request[Any, Any, Any]

_STATUSES: dict[type[errors.JobyardError], int] = {
    errors.InvalidInput: 400,
    errors.NotFound: 404,
    errors.WrongState: 409,
    errors.QueueBlocked: 409,
    errors.FileUnavailable: 502,
    errors.PoolUnreachable: 503,
    errors.PoolFull: 507,
}


class ViewResponse(Response[_T]):
    """Has the JSON that the commands print. Litestar's own refuses names that are not UTF-8."""

    def render(
        self, content: Any, media_type: str, enc_hook: Serializer = default_serializer
    ) -> bytes:
        if content is None or media_type != MediaType.JSON:
            return super().render(content or b"", media_type, enc_hook)
        return json.dumps(strictly_json(content), separators=(",", ":")).encode()


def error_body(status: int, text: str) -> bytes:
    return json.dumps({"status_code": status, "detail": text}).encode()


def explain_error(_: AnyRequest, error: errors.JobyardError) -> Response[bytes]:
    status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)
    return _error_response(status, str(error))


def explain_bad_request(request: AnyRequest, error: HTTPException) -> Response[bytes]:
    """Name each value that Litestar has refused, which its own message leaves to a second field."""
    if error.status_code >= 500:
        return report_bug(request, error)
    problems = error.extra if isinstance(error.extra, list) else []
    text = " ".join(f"{problem['key']}: {problem['message']}." for problem in problems)
    if text == "data: 'data'.":  # This is all that it says of a missing body.
        text = "This route needs a body of JSON."
    return _error_response(error.status_code, text or error.detail)


def refuse_deep_nesting(_: AnyRequest, error: RecursionError) -> Response[bytes]:
    return _error_response(400, "The request is nested too deeply.")


def report_bug(request: AnyRequest, error: Exception) -> Response[bytes]:
    logger.error("The request for %r has failed.", request.scope["path"], exc_info=error)
    return _error_response(500, "This is a bug in Jobyard. `jobyard ui` has printed its traceback.")


def _error_response(status: int, text: str) -> Response[bytes]:
    return Response(error_body(status, text), status_code=status, media_type=MediaType.JSON)
