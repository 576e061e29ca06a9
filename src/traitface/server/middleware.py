"""The checks that every request passes: host, origin, token, size, upload speed and queue length."""

import asyncio
import ipaddress
import re
import secrets
import socket
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from traitface.errors import SettingError
from traitface.server.errors import RequestError, shorten_text

MAX_REQUEST_BYTES = 256_000_000
MAX_PENDING_REQUESTS = 64
UPLOAD_TIMEOUT_SECONDS = 15.0
MIN_UPLOAD_BYTES_PER_SECOND = 10_000

_MAX_BUFFERED_BYTES = 2 * MAX_REQUEST_BYTES
_MAX_JSON_BYTES = 1_000_000
_MIN_TOKEN_LENGTH = 16
# These paths return no stored data. The pages must load without the token, which their script then sends.
_PUBLIC_PATH = re.compile(r"/(|search|people|photo|healthz|openapi\.json|static/.*)")
# With one of these as the prefix, a path with the prefix could not be told from a path without it.
_RESERVED_ROOT_PATHS = ("/api", "/page", "/people", "/photo", "/search", "/static")
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; "
        "style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class AccessPolicy:
    """Where the server is reachable, and which token requests must carry.

    Args:
        host: The address to listen on.
        token: The bearer token. If None, a random one is generated, unless `allow_anonymous` is true.
        allowed_hosts: Further names that clients may use in the Host and Origin headers.
        root_path: The path prefix under which a reverse proxy exposes the server.
        allow_anonymous: Whether the server stores nothing, and so needs no token on loopback.

    Raises:
        SettingError: An argument is malformed, or `host` is not loopback and `token` is None.
    """

    def __init__(
        self,
        host: str = "127.0.0.1",
        token: str | None = None,
        allowed_hosts: Iterable[str] | None = None,
        root_path: str = "",
        *,
        allow_anonymous: bool = False,
    ) -> None:
        if token is None and not _is_loopback(host):
            raise SettingError(f"listening on {host or 'every address'} needs --token or TRAITFACE_TOKEN")
        if token is not None and (len(token) < _MIN_TOKEN_LENGTH or not token.isascii()):
            raise SettingError(f"the token must have at least {_MIN_TOKEN_LENGTH} characters, all ASCII")
        self.host = host
        self.is_token_generated = token is None and not allow_anonymous
        self.token = secrets.token_urlsafe(24) if self.is_token_generated else token
        self.allowed_hosts = frozenset(map(_validate_allowed_host, allowed_hosts or ()))
        self.root_path = _validate_root_path(root_path)

    def is_allowed_host(self, host_header: str) -> bool:
        """Reject unknown names, which prevents DNS rebinding. An IP address cannot be rebound."""
        name = _parse_hostname(f"//{host_header}")
        if name in self.allowed_hosts or _is_loopback(name):
            return True
        if _is_loopback(self.host):
            return False
        return name in (self.host.lower(), socket.gethostname().lower()) or _parse_address(name) is not None

    def is_allowed_origin(self, origin: str | None, host_header: str) -> bool:
        is_same_origin = origin in (None, f"http://{host_header}", f"https://{host_header}")
        return is_same_origin or _parse_hostname(origin or "") in self.allowed_hosts

    def is_authorized(self, authorization_header: str) -> bool:
        if self.token is None:
            return True
        scheme, _, token = authorization_header.partition(" ")
        is_correct = secrets.compare_digest(token.lstrip().encode(), self.token.encode())
        return is_correct and scheme.lower() == "bearer"


def _validate_allowed_host(value: str) -> str:
    name = _parse_hostname(f"//{value}")
    if "/" in value or not re.fullmatch(r"[a-z0-9_.:-]+", name):
        raise SettingError(
            f"--allowed-host must be a host name such as faces.example.org, got {shorten_text(value)!r}"
        )
    return name


def _validate_root_path(value: str) -> str:
    root_path = f"/{value.strip('/')}".rstrip("/")
    if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", root_path, re.ASCII):
        raise SettingError(f"--root-path must be a path such as /faces, got {shorten_text(value)!r}")
    if root_path in _RESERVED_ROOT_PATHS:
        raise SettingError(f"--root-path cannot be {root_path}, which is one of the server's own paths")
    return root_path


def _parse_hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _parse_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    return host == "localhost" or bool((address := _parse_address(host)) and address.is_loopback)


@dataclass
class RequestQueue:
    """The server's load. Only the event loop changes it, so it needs no lock.

    Attributes:
        pending_count: Requests that have arrived in full and have no response yet.
        buffered_bytes: The body bytes of those requests and of unfinished uploads.
    """

    pending_count: int = 0
    buffered_bytes: int = 0

    def check_capacity(self) -> None:
        if self.pending_count >= MAX_PENDING_REQUESTS or self.buffered_bytes >= _MAX_BUFFERED_BYTES:
            raise RequestError(503, "busy", "the server is busy; try again")


class RequestLimitMiddleware:
    """Enforces an `AccessPolicy` and the request limits, and adds the security headers."""

    def __init__(self, app: ASGIApp, access: AccessPolicy, queue: RequestQueue) -> None:
        self._app, self._access, self._queue = app, access, queue

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        has_response_started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_response_started
            if message["type"] == "http.response.start":
                has_response_started = True
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        try:
            await self._dispatch(scope, receive, send_with_headers)
        except RequestError as error:
            await error.to_response()(scope, receive, send_with_headers)
        except asyncio.CancelledError:  # Uvicorn cancels the requests that outlast the shutdown timeout
            if not has_response_started:
                response = RequestError(503, "shutting_down", "the server is shutting down").to_response()
                await response(scope, receive, send_with_headers)

    async def _dispatch(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, root_path, path = Headers(scope=scope), self._access.root_path, scope["path"]
        host = headers.get("host", "")
        if not self._access.is_allowed_host(host):
            raise RequestError(403, "host_not_allowed", "the Host header is not allowed; see --allowed-host")
        if not self._access.is_allowed_origin(headers.get("origin"), host):
            raise RequestError(403, "origin_not_allowed", "requests from other sites are refused")
        if path == root_path:  # the pages' relative URLs need the trailing slash
            return await RedirectResponse(f"{root_path}/")(scope, receive, send)
        if path.startswith(f"{root_path}/"):  # a proxy may forward the prefix or strip it
            path = path.removeprefix(root_path)
        scope = {**scope, "root_path": root_path, "path": root_path + path}
        if scope["method"] in ("GET", "HEAD") and _PUBLIC_PATH.fullmatch(path):
            return await self._app(scope, receive, send)
        if not self._access.is_authorized(headers.get("authorization", "")):
            detail = "this server needs its token: open the link that it printed, or send a bearer token"
            raise RequestError(401, "unauthorized", detail)
        await self._run_with_limits(scope, headers, receive, send)

    async def _run_with_limits(self, scope: Scope, headers: Headers, receive: Receive, send: Send) -> None:
        """Buffer the whole body before the request enters the queue, so that slow uploads cannot fill it."""
        is_upload = headers.get("content-type", "").lower().startswith("multipart/form-data")
        max_bytes = MAX_REQUEST_BYTES if is_upload else _MAX_JSON_BYTES
        _check_size(int(headers.get("content-length", 0)), max_bytes)
        self._queue.check_capacity()
        messages: deque[Message] = deque()
        received_bytes = 0

        async def replay_body() -> Message:
            return messages.popleft() if messages else await receive()

        try:
            loop = asyncio.get_running_loop()
            deadline = loop.time() + UPLOAD_TIMEOUT_SECONDS
            while not messages or messages[-1].get("more_body"):
                messages.append(await _receive_before(deadline, receive))
                size = len(messages[-1].get("body", b""))
                received_bytes += size
                self._queue.buffered_bytes += size
                _check_size(received_bytes, max_bytes)  # Content-Length is optional
                self._queue.check_capacity()
                # Data extends the deadline, up to a cap, so that a stall after a fast start still times out.
                deadline += size / MIN_UPLOAD_BYTES_PER_SECOND
                deadline = min(deadline, loop.time() + UPLOAD_TIMEOUT_SECONDS)
            if messages[-1]["type"] == "http.request":  # otherwise the client has disconnected
                await self._run_in_queue(scope, replay_body, send)
        finally:
            self._queue.buffered_bytes -= received_bytes

    async def _run_in_queue(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Count the request as pending until its response starts, so that slow downloads do not count."""
        is_pending = True

        async def dequeue_and_send(message: Message) -> None:
            nonlocal is_pending
            self._queue.pending_count -= is_pending
            is_pending = False
            await send(message)

        self._queue.pending_count += 1
        try:
            await self._app(scope, receive, dequeue_and_send)
        finally:
            self._queue.pending_count -= is_pending


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise RequestError(413, "too_large", f"the request is over the limit of {max_bytes // 10**6} MB")


async def _receive_before(deadline: float, receive: Receive) -> Message:
    try:
        async with asyncio.timeout_at(deadline):
            return await receive()
    except TimeoutError:
        raise RequestError(408, "upload_timeout", "the upload stalled or was too slow") from None
