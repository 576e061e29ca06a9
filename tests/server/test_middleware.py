import asyncio
import selectors
import tempfile
from contextlib import ExitStack

import httpx
import pytest
from fastapi import APIRouter

from tests.server.helpers import (
    AUTH_HEADERS,
    SERVER_TOKEN,
    make_uploads,
    open_client,
    open_test_client,
    start_upload,
)
from traitface import SettingError
from traitface.server import middleware
from traitface.server.app import create_app
from traitface.server.middleware import AccessPolicy
from traitface.server.routes.api import create_api_router

MULTIPART_HEADERS = {"Content-Type": "multipart/form-data; boundary=x"}


@pytest.fixture
def echo_router():
    router = APIRouter()
    router.post("/api/echo")(lambda: "ok")
    return router


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"host": "0.0.0.0"}, "token"),
        ({"host": "", "allow_anonymous": True}, "token"),
        ({"token": "short"}, "token"),
        *(({"allowed_hosts": [name]}, "--allowed-host") for name in ("", "*", "https://a.example", "a/b")),
        *(({"root_path": path}, "--root-path") for path in ("/a b", "/a/../b", "/a?b", "/a//b", "/api")),
    ],
)
def test_access_policy_raises_when_option_is_invalid(options, expected_message):
    with pytest.raises(SettingError, match=expected_message):
        AccessPolicy(**options)


def test_access_policy_generates_distinct_tokens_by_default():
    assert len({None, AccessPolicy().token, AccessPolicy().token}) == 3


@pytest.mark.parametrize(
    ("authorization", "expected_status"),
    [
        ("", 401),
        ("Bearer wrong", 401),
        (SERVER_TOKEN, 401),
        (f"Basic {SERVER_TOKEN}", 401),
        (f"Bearer {SERVER_TOKEN.upper()}", 401),
        (f"Bearer {SERVER_TOKEN}", 200),
        (f"bearer {SERVER_TOKEN}", 200),
        (f"BEARER  {SERVER_TOKEN}", 200),
    ],
)
def test_request_needs_bearer_token(echo_router, authorization, expected_status):
    client = open_test_client(echo_router, access=AccessPolicy(token=SERVER_TOKEN))
    assert client.post("/api/echo", headers={"Authorization": authorization}).status_code == expected_status


@pytest.mark.parametrize(
    ("listen_host", "headers", "expected_code"),
    [
        ("127.0.0.1", {"Host": "other.example"}, "host_not_allowed"),
        ("127.0.0.1", {"Host": "faces.example.org.other.example"}, "host_not_allowed"),
        ("127.0.0.1", {"Host": "[:"}, "host_not_allowed"),
        ("127.0.0.1", {"Host": "192.0.2.1"}, "host_not_allowed"),
        ("127.0.0.1", {"Origin": "http://other.example"}, "origin_not_allowed"),
        ("127.0.0.1", {"Origin": "http://localhost:9"}, "origin_not_allowed"),
        ("127.0.0.1", {"Origin": "null"}, "origin_not_allowed"),
        ("127.0.0.1", {"Host": "FACES.example.org"}, None),
        ("127.0.0.1", {"Origin": "https://faces.example.org"}, None),
        ("0.0.0.0", {"Host": "other.example"}, "host_not_allowed"),
        ("0.0.0.0", {"Host": "traitface:8000"}, None),
        ("0.0.0.0", {"Host": "192.0.2.1:8000"}, None),
    ],
)
def test_request_needs_allowed_host_and_origin(listen_host, headers, expected_code):
    access = AccessPolicy(listen_host, SERVER_TOKEN, ["faces.example.org", "traitface:8000"])
    response = open_test_client(access=access).get("/healthz", headers=headers)
    assert (response.status_code, response.json().get("code")) == (
        403 if expected_code else 200,
        expected_code,
    )


@pytest.mark.parametrize("prefix", ["/tools/faces", ""], ids=["forwarded", "stripped"])
def test_root_path_routes_requests_and_keeps_token_check(echo_router, prefix):
    client = open_test_client(echo_router, access=AccessPolicy(token=SERVER_TOKEN, root_path="tools/faces/"))
    assert client.get(f"{prefix}/static/common.js").status_code == 200
    assert client.get(f"{prefix}/openapi.json").json()["servers"] == [{"url": "/tools/faces"}]
    assert client.post(f"{prefix}/api/echo").status_code == 401
    assert client.post(f"{prefix}/api/echo", headers=AUTH_HEADERS).status_code == 200
    assert client.get("/tools/faces", follow_redirects=False).headers["Location"] == "/tools/faces/"


def test_upload_gets_413_before_body_when_content_length_is_over_limit(server_url):
    with start_upload(server_url, middleware.MAX_REQUEST_BYTES + 1) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_upload_gets_413_when_chunked_body_is_over_limit(echo_router, monkeypatch):
    monkeypatch.setattr(middleware, "MAX_REQUEST_BYTES", 1000)
    client = open_test_client(echo_router)
    response = client.post("/api/echo", content=iter([bytes(1001)]), headers=MULTIPART_HEADERS)
    assert (response.status_code, response.json()["code"]) == (413, "too_large")


def test_upload_uses_no_temporary_file(default_model, hopper_image, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    client = open_test_client(create_api_router(default_model, None))
    padded_image = hopper_image.read_bytes() + bytes(3_000_000)
    assert client.post("/api/describe", files={"photo": padded_image}).status_code == 200


def test_request_succeeds_when_many_uploads_are_stalled(server_url, hopper_image):
    with ExitStack() as stack, open_client(server_url) as client:
        for _ in range(middleware.MAX_PENDING_REQUESTS + 1):
            assert stack.enter_context(start_upload(server_url, 99)).recv(12) == b"HTTP/1.1 100"
        assert client.post("/api/describe", files=make_uploads(photo=hopper_image)).status_code == 200


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    """Advances its clock to the next timer instead of sleeping."""

    def __init__(self):
        selector, self.now = selectors.SelectSelector(), 0.0
        selector.select = self.advance_clock
        super().__init__(selector)

    def time(self):
        return self.now

    def advance_clock(self, timeout):
        self.now += timeout
        return []


def open_async_client(router):
    app = create_app(AccessPolicy(allow_anonymous=True), router)
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")


@pytest.fixture
def sleep_router():
    router = APIRouter()

    @router.post("/api/sleep")
    async def sleep():
        await asyncio.sleep(100)

    return router


@pytest.mark.parametrize(
    ("chunks", "expected_status"),
    [
        ([(1000, 16)], 408),
        ([(1000, 1)] * 60, 408),
        ([(5_000_000, 0), *[(1, 5)] * 10], 408),
        ([(20_000, 1)] * 60, 200),
    ],
    ids=["stalled", "trickling", "trickling after fast start", "slow but steady"],
)
def test_upload_times_out_when_below_minimum_rate(sleep_router, chunks, expected_status):
    async def generate_body():
        for size, delay_seconds in chunks:
            yield bytes(size)
            await asyncio.sleep(delay_seconds)

    request = open_async_client(sleep_router).post(
        "/api/sleep", content=generate_body(), headers=MULTIPART_HEADERS
    )
    assert asyncio.run(request, loop_factory=VirtualTimeLoop).status_code == expected_status


@pytest.mark.parametrize(
    ("request_count", "body_size"), [(middleware.MAX_PENDING_REQUESTS, 0), (2, 499)], ids=["count", "bytes"]
)
def test_request_gets_503_until_full_queue_drains(sleep_router, monkeypatch, request_count, body_size):
    monkeypatch.setattr(middleware, "_MAX_BUFFERED_BYTES", 1000)
    client = open_async_client(sleep_router)

    async def run_requests():
        pending = asyncio.gather(
            *(client.post("/api/sleep", content=bytes(body_size)) for _ in range(request_count))
        )
        await asyncio.sleep(1)
        rejected = await client.post("/api/sleep", content=bytes(10))
        assert (rejected.status_code, rejected.json()["code"]) == (503, "busy")
        assert (await client.get("/healthz")).status_code == (200 if body_size else 503)
        assert {response.status_code for response in await pending} == {200}
        assert (await client.post("/api/sleep", content=bytes(10))).status_code == 200
        assert (await client.get("/healthz")).json() == {"status": "ok"}

    asyncio.run(run_requests(), loop_factory=VirtualTimeLoop)
