"""The application factory and the listener that `serve`, `label` and `study` share."""

import asyncio
import gc
import logging
import mimetypes
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import anyio.to_thread
import orjson
import uvicorn
from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from starlette.formparsers import MultiPartParser

from traitface.errors import SettingError, TraitfaceError, format_error
from traitface.reporting.html import render_template
from traitface.server.errors import ERROR_RESPONSES, EXCEPTION_HANDLERS, RequestError
from traitface.server.middleware import MAX_REQUEST_BYTES, AccessPolicy, RequestLimitMiddleware, RequestQueue
from traitface.server.protocol import HeaderTimeoutProtocol
from traitface.utils.parallel import get_thread_count

_SHUTDOWN_TIMEOUT_SECONDS = 3
_NO_TELEMETRY: Any = dict.fromkeys(("tracing", "metrics", "logs", "operation_spans", "auto_configure"), False)


def create_app(
    access: AccessPolicy, *routers: APIRouter, check_storage: Callable[[], object] | None = None
) -> FastAPI:
    """Create an application with the static files, `/healthz`, the request limits and `routers`.

    Args:
        access: The hosts, path prefix and token to enforce.
        routers: The command's own routes.
        check_storage: Called by `/healthz`. Raises `TraitfaceError` if the stored data is unreadable.
    """
    MultiPartParser.spool_max_size = MAX_REQUEST_BYTES  # keeps uploads out of temporary files
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # it logs bytes of malformed bodies
    # These override the Windows registry, which often maps .js to text/plain.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app = FastAPI(
        title="traitface",
        version=version("traitface"),
        docs=None,  # the documentation viewers load their scripts from the network
        redirect_slashes=False,  # behind a proxy, the redirect would have the wrong scheme or host
        telemetry=_NO_TELEMETRY,
        lifespan=_limit_worker_threads,
        exception_handlers=EXCEPTION_HANDLERS,
    )
    queue = RequestQueue()
    app.add_middleware(RequestLimitMiddleware, access=access, queue=queue)
    app.mount("/static", StaticFiles(packages=[("traitface.server", "static")]))

    @app.get("/healthz", responses={503: ERROR_RESPONSES[503]})
    async def check_health() -> dict[str, str]:
        """Report whether the server can take a request now."""
        queue.check_capacity()
        if check_storage:
            try:
                await asyncio.to_thread(check_storage)  # does not wait for a busy worker thread
            except TraitfaceError as error:  # the message has a path, and this route needs no token
                raise RequestError(503, "data_error", "the server's stored data cannot be read") from error
        return {"status": "ok"}

    for router in routers:
        app.include_router(router)
    return app


def run_server(app: FastAPI, access: AccessPolicy, port: int, announce: Callable[[str], None]) -> None:
    """Serve `app` until SIGINT or SIGTERM.

    Args:
        app: The result of `create_app`.
        access: The policy that `app` was created with.
        port: The TCP port, or 0 for any free one.
        announce: Called with a message that has the server's URL, once connections are accepted.

    Raises:
        SettingError: The address cannot be bound.
    """
    family = socket.AF_INET6 if ":" in access.host else socket.AF_INET
    try:
        listener = socket.create_server((access.host, port), family=family, backlog=1024)
    except OSError as error:
        raise SettingError(f"cannot listen on {access.host}, port {port}: {format_error(error)}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    host = f"[{access.host}]" if family == socket.AF_INET6 else access.host
    url = f"http://{host}:{listener.getsockname()[1]}{access.root_path}/"
    if access.is_token_generated:
        announce(f"Listening on {url}#token={access.token} until Ctrl-C. The link signs a browser in.")
    else:  # a configured token outlives the process, so it must stay out of logs
        hint = " To sign a browser in, add #token= and your token to the URL." if access.token else ""
        announce(f"Listening on {url} until Ctrl-C.{hint}")
    config = uvicorn.Config(
        app,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        http=HeaderTimeoutProtocol,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    gc.freeze()  # full collections then skip the loaded modules
    with listener:
        uvicorn.Server(config).run([listener])


def render_server_template(template: str, **values: Any) -> str:
    """Render one of this package's templates, and replace the lone surrogates of non-UTF-8 file names."""
    return render_template(template, "traitface.server", **values).encode(errors="replace").decode()


def make_page_response(template: str, **values: Any) -> HTMLResponse:
    return HTMLResponse(render_server_template(template, **values))


def make_json_response(data: Any) -> Response:
    # A dataclass raises `TypeError`, so that its field names cannot become public keys.
    content = orjson.dumps(data, option=orjson.OPT_PASSTHROUGH_DATACLASS)
    return Response(content, media_type="application/json")


@asynccontextmanager
async def _limit_worker_threads(_: FastAPI) -> AsyncIterator[None]:
    """Use one thread per core: more are no faster, and each holds decoded images."""
    anyio.to_thread.current_default_thread_limiter().total_tokens = max(2, get_thread_count())
    yield
