"""Checks every request before the application sees it, and adds headers to every response."""

from http.cookies import SimpleCookie
from urllib.parse import quote, urlencode

from litestar import Request
from litestar.datastructures import MutableScopeHeaders
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from tasks_pkg.web.access import Access, is_same_origin
from tasks_pkg.web.responses import AnyRequest, error_body

API = "/api/v1"

_COOKIE_SECONDS = 30 * 24 * 3600
_DEFAULT_HEADERS = {
    # Plotly sets styles inline. Scripts come only from this server's own files.
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_NO_TOKEN = (
    "This needs the dashboard's token. Open the link that `jobyard ui` printed, "
    "or send the header `Authorization: Bearer TOKEN`."
)


class Guard:
    """Wraps the whole application, so that not even a 404 is given without the token."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableScopeHeaders.from_message(message)
                for name, value in _DEFAULT_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        answer = self._own_answer(Request(scope))
        await (answer or self._app)(scope, receive, send_with_headers)

    def _own_answer(self, request: AnyRequest) -> ASGIResponse | None:
        """Return a refusal or the answer to a link with the token, or None to let a request in."""
        access, headers = self._access, request.headers
        host, origin = headers.get("host", ""), headers.get("origin")
        if not access.allows_host(host):
            advice = "Use the link that `jobyard ui` printed, or give it --allow-host."
            return _refusal(request, 403, f"The host {host!r:.100} is not allowed. {advice}")
        if origin is not None and not is_same_origin(origin, host):
            return _refusal(request, 403, "Requests from other websites are refused.")

        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return None if access.is_token(bearer.strip()) else _refusal(request, 401, _NO_TOKEN)
        if not _is_for_api(request) and access.redeem(request.query_params.get("token", "")):
            return self._move_token_to_cookie(request)
        if not access.is_token(request.cookies.get(access.cookie_name, "")):
            return _refusal(request, 401, _NO_TOKEN)
        if origin is None and request.method not in ("GET", "HEAD"):
            return _refusal(request, 403, "A change that relies on the cookie needs an Origin.")
        return None

    def _move_token_to_cookie(self, request: AnyRequest) -> ASGIResponse:
        name = self._access.cookie_name
        cookie = SimpleCookie({name: self._access.token})[name]
        cookie.update({"path": "/", "httponly": "1", "samesite": "Lax"})
        cookie["max-age"] = _COOKIE_SECONDS
        # With two slashes at its start, the path would name another host.
        path = "/" + quote(request.scope["path"].lstrip("/"))
        query = urlencode(
            [pair for pair in request.query_params.multi_items() if pair[0] != "token"]
        )
        location = f"{path}?{query}" if query else path
        headers = {"location": location, "set-cookie": cookie.OutputString()}
        return ASGIResponse(status_code=303, media_type="text/plain", headers=headers)


def _is_for_api(request: AnyRequest) -> bool:
    return request.scope["path"].startswith(API)


def _refusal(request: AnyRequest, status: int, text: str) -> ASGIResponse:
    headers = {"www-authenticate": "Bearer"} if status == 401 else {}
    if _is_for_api(request):
        return ASGIResponse(body=error_body(status, text), status_code=status, headers=headers)
    return ASGIResponse(body=text, status_code=status, headers=headers, media_type="text/plain")
