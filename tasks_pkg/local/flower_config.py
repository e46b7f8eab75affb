"""Configures Flower for `jobyard flower`.

Flower's Revoke and Terminate buttons need its API. Without a login, Flower opens that API to every
web page in the user's browser. So this file admits only Flower's own pages, and programs on this
machine.
"""

import os
from typing import Any

from flower.views import BaseHandler
from tornado.web import HTTPError

os.environ["FLOWER_UNAUTHENTICATED_API"] = "true"


def _admit_only_own_pages(handler: Any) -> None:
    """Refuse a request that comes from another site's page, or names another host.

    This replaces the method in which Flower allows requests from every origin.
    """
    handler.set_header("X-Content-Type-Options", "nosniff")
    request = handler.request
    own_origin = f"http://{request.host}"
    is_same_origin = request.headers.get("Origin", own_origin) == own_origin
    if not is_same_origin or request.host_name not in ("127.0.0.1", "localhost"):
        handler.prepare = _refuse


def _refuse() -> None:
    raise HTTPError(403)


BaseHandler.set_default_headers = _admit_only_own_pages
