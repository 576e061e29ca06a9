import asyncio

import pytest
import uvicorn
from uvicorn.server import ServerState

from traitface.server import protocol

REQUEST = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"


async def respond_after_header_timeout(scope, receive, send):
    await asyncio.sleep(3 * protocol.HEADER_TIMEOUT_SECONDS)
    await send({"type": "http.response.start", "status": 204})
    await send({"type": "http.response.body"})


@pytest.mark.parametrize(
    ("content", "expected_response_count"),
    [(b"", 0), (REQUEST[:-2], 0), (REQUEST + REQUEST[:-2], 1), (2 * REQUEST, 2)],
    ids=["nothing", "incomplete", "second incomplete", "pipelined"],
)
def test_protocol_closes_connection_only_while_waiting_for_headers(
    content, expected_response_count, monkeypatch
):
    monkeypatch.setattr(protocol, "HEADER_TIMEOUT_SECONDS", 0.1)
    config = uvicorn.Config(respond_after_header_timeout, log_config=None, timeout_keep_alive=3600)

    async def read_until_closed():
        server = await asyncio.get_running_loop().create_server(
            lambda: protocol.HeaderTimeoutProtocol(config, ServerState(), {}), "127.0.0.1"
        )
        config.load()
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        writer.write(content)
        try:
            return await asyncio.wait_for(reader.read(), 30)
        finally:
            writer.close()
            server.close()

    assert asyncio.run(read_until_closed()).count(b"HTTP/1.1 204") == expected_response_count
