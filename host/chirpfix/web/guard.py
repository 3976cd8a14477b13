"""Who may make a request, and how large it may be."""

import asyncio
import hmac
from collections import Counter
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chirpfix.networks.source import MAX_MESSAGE_BYTES
from chirpfix.site.registers.plans import MAX_IMAGE_BYTES

WEBHOOK_PATH = "/api/webhook"
STATIC_PATH = "/static/"
_LOCATE_PATH = "/api/locate"  # a POST that changes nothing
_PLAN_PATH = "/api/plans"
_BODY_TIMEOUT_S = 10
_PLAN_TIMEOUT_S = 300
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")
_RESPONSE_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": (
        "default-src 'self'; img-src 'self' data: https://tile.openstreetmap.org; frame-ancestors 'none'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class _Refusal(Exception):
    def __init__(self, status: int, kind: str, detail: str) -> None:
        self.status, self.kind, self.detail = status, kind, detail


class Guard:
    """Checks each request's origin, token and size, and sets `request.state.read_only`.

    Only programs on this machine need no token, and only if the server is bound to loopback.
    """

    def __init__(
        self, app: ASGIApp, token: str, read_token: str, on_loopback: bool, drops: Counter[str]
    ) -> None:
        self._app = app
        self._token = token.encode()
        self._read_token = read_token.encode()
        self._on_loopback = on_loopback
        self._drops = drops

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for header in _RESPONSE_HEADERS.items():
                    headers.setdefault(*header)
            await send(message)

        request = Request(scope, receive)
        try:
            _check_origin(request)
            self._check_token(request)
            unread = [{"type": "http.request", "body": await _read_body(request)}]
        except _Refusal as refusal:
            self._drops[refusal.kind] += 1
            headers = {"connection": "close"} | (
                {"www-authenticate": "Bearer"} if refusal.status == 401 else {}
            )
            await JSONResponse({"detail": refusal.detail}, refusal.status, headers)(
                scope, receive, send_with_headers
            )
            return

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, replay, send_with_headers)

    def _check_token(self, request: Request) -> None:
        path = request.scope["path"]
        request.state.read_only = False
        if request.method == "GET" and (path == "/" or path.startswith(STATIC_PATH)):
            return  # the page's own files hold no data, and the page must load to ask for the token
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        given = credentials.strip() if scheme.lower() == "bearer" else request.query_params.get("token", "")
        if hmac.compare_digest(given.encode(errors="replace"), self._token):
            return
        if hmac.compare_digest(given.encode(errors="replace"), self._read_token):
            if request.method != "GET" and path != _LOCATE_PATH:
                raise _Refusal(403, "read_only_request", "this token may look, but not change anything")
            request.state.read_only = True
            return
        # A page that has pointed its own name at 127.0.0.1 still sends that name as Host.
        local = (
            self._on_loopback
            and _host_name(request) in _LOOPBACK_NAMES
            and not any(header in request.headers for header in _PROXY_HEADERS)
        )
        if not local or path == WEBHOOK_PATH:
            advice = "send `Authorization: Bearer TOKEN`, with the http_token in the site's secrets.toml"
            raise _Refusal(401, "unauthorised_request", advice)


def _host_name(request: Request) -> str | None:
    try:
        return urlsplit("//" + request.headers.get("host", "")).hostname
    except ValueError:
        return None


def _check_origin(request: Request) -> None:
    """Browsers say which page made a request. Another site's page may only link here."""
    headers = request.headers
    foreign = "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
    if "sec-fetch-site" in headers:  # unlike Origin, this stays right behind a proxy that rewrites Host
        followed_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        foreign = headers["sec-fetch-site"] not in ("same-origin", "none") and not followed_link
    if foreign:
        raise _Refusal(403, "cross_site_request", "requests from other web pages are refused")


async def _read_body(request: Request) -> bytes:
    is_plan = request.scope["path"].startswith(_PLAN_PATH)
    max_bytes, timeout_s = (
        (MAX_IMAGE_BYTES, _PLAN_TIMEOUT_S) if is_plan else (MAX_MESSAGE_BYTES, _BODY_TIMEOUT_S)
    )
    oversized = _Refusal(413, "oversized_request", f"too large: this may have at most {max_bytes >> 20} MB")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise oversized
    body = bytearray()
    try:
        async with asyncio.timeout(timeout_s):
            async for chunk in request.stream():
                body += chunk
                if len(body) > max_bytes:
                    raise oversized
    except (TimeoutError, ClientDisconnect):
        raise _Refusal(408, "unfinished_request", "the request's body did not arrive") from None
    return bytes(body)
