"""Puts the routes together as one ASGI application."""

from importlib.metadata import version

from litestar import Litestar, Router
from litestar.di import Provide
from litestar.exceptions import HTTPException
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme
from litestar.types import ASGIApp

from tasks_pkg.model.errors import JobyardError
from tasks_pkg.model.values.units import MB
from tasks_pkg.service.connection import Connection
from tasks_pkg.web import pages, responses
from tasks_pkg.web.access import Access
from tasks_pkg.web.api import actions, changes, charts, jobs, outputs, parameters, pool
from tasks_pkg.web.guard import API, Guard

_LARGEST_BODY = 1 * MB


def make_app(connection: Connection, access: Access, streams: changes.Streams) -> ASGIApp:
    modules = (jobs, charts, outputs, actions, pool, changes)
    api = Router(
        API,
        route_handlers=[route for module in modules for route in module.ROUTES],
        dependencies={
            "pool": Provide(lambda: connection, sync_to_thread=False),
            "streams": Provide(lambda: streams, sync_to_thread=False),
            "job": Provide(parameters.find_job, sync_to_thread=True),
        },
        before_request=parameters.refuse_unknown_parameters,
        response_class=responses.ViewResponse,
    )
    app = Litestar(
        [api, pages.routes()],
        exception_handlers={
            JobyardError: responses.explain_error,
            HTTPException: responses.explain_bad_request,
            RecursionError: responses.refuse_deep_nesting,
            Exception: responses.report_bug,
        },
        request_max_body_size=_LARGEST_BODY,
        logging_config=None,
        openapi_config=_openapi(),
    )
    return Guard(app, access)


def _openapi() -> OpenAPIConfig:
    return OpenAPIConfig(
        title="Jobyard",
        version=version("jobyard"),
        path=f"{API}/schema",
        render_plugins=[JsonRenderPlugin()],
        use_handler_docstrings=True,
        components=Components(security_schemes={"token": SecurityScheme("http", scheme="bearer")}),
        security=[{"token": []}],
    )
