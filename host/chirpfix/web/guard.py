"""Who may make a request, and how large it may be."""

import asyncio
import logging
from collections import Counter
from urllib.parse import quote

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chirpfix.networks.source import MAX_MESSAGE_BYTES
from chirpfix.site.registers.plans import MAX_IMAGE_BYTES
from chirpfix.site.registers.tokens import Holder
from chirpfix.web.access import LOCATE_PATH, WEBHOOK_PATH, Holders, includes, role_needed
from chirpfix.web.responses import EVENT_STREAM

log = logging.getLogger(__name__)

STATIC_PATH = "/static/"
_PLAN_PATH = "/api/plans"
_BODY_TIMEOUT_S = 10
_PLAN_TIMEOUT_S = 300
_CHECK_FOR_REMOVAL_S = 0.2  # at once to a person, and little work even with 500 streams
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
    """Checks each request's origin, token and size, sets `request.state.role`, and logs who changed what.

    A request from this machine needs a token too, since a proxy's requests look no different.
    """

    def __init__(self, app: ASGIApp, holders: Holders, drops: Counter[str]) -> None:
        self._app = app
        self._holders = holders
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
            holder = None if _is_public(request) else self._check_token(request)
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

        if holder:
            await self._answer(holder, request, replay, send_with_headers)
        else:
            await self._app(scope, replay, send_with_headers)

    def _check_token(self, request: Request) -> Holder:
        path, token = request.scope["path"], _token_of(request)
        holder = self._holders.of_webhook(token) if path == WEBHOOK_PATH else self._holders.of(token)
        if holder is None:
            advice = "send `Authorization: Bearer TOKEN`, with the http_token in the site's secrets.toml"
            raise _Refusal(401, "unauthorised_request", f"{advice} or one from `chirpfix token add`")
        needed = role_needed(request.method, path)
        if not includes(holder.role, needed):
            detail = f"this needs the role {needed}, and your token has the role {holder.role}"
            raise _Refusal(403, "read_only_request", detail)
        return holder

    async def _answer(self, holder: Holder, request: Request, receive: Receive, send: Send) -> None:
        """Run the route. A change is logged, and a stream ends when its token is removed."""
        request.state.role = holder.role
        deadline = asyncio.timeout(None)
        watch: asyncio.Task[None] | None = None

        async def end_at_removal() -> None:
            while self._holders.of(_token_of(request)):
                await asyncio.sleep(_CHECK_FOR_REMOVAL_S)
            deadline.reschedule(0)

        async def send_and_follow(message: Message) -> None:
            nonlocal watch
            if message["type"] == "http.response.start":
                if message["status"] < 400 and _is_change(request):
                    # Neither the query nor the body is logged, as they may hold a token or a password.
                    log.info("%s: %s %s", holder.name, request.method, quote(request.scope["path"]))
                if Headers(scope=message).get("content-type", "").startswith(EVENT_STREAM):
                    watch = asyncio.create_task(end_at_removal())
            await send(message)

        try:
            async with deadline:
                await self._app(request.scope, receive, send_and_follow)
        except TimeoutError:
            if not deadline.expired():
                raise
            await send({"type": "http.response.body"})
        finally:
            if watch:
                watch.cancel()


def _is_public(request: Request) -> bool:
    """The page's own files hold no data, and the page must load to ask for the token."""
    path: str = request.scope["path"]
    return request.method == "GET" and (path == "/" or path.startswith(STATIC_PATH))


def _is_change(request: Request) -> bool:
    return request.method != "GET" and request.scope["path"] not in (LOCATE_PATH, WEBHOOK_PATH)


def _token_of(request: Request) -> str:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    return credentials.strip() if scheme.lower() == "bearer" else request.query_params.get("token", "")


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
