"""Clients for the servers that the `start_server` fixture runs."""

import socket

import httpx

SERVER_TOKEN = "token-for-the-test-servers"
AUTH_HEADERS = {"Authorization": f"Bearer {SERVER_TOKEN}"}


def open_client(url, headers=AUTH_HEADERS):
    return httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60)


def make_sign_in_url(url):
    return f"{url}/#token={SERVER_TOKEN}"


def make_uploads(**paths):
    return {field: (path.name, path.read_bytes()) for field, path in paths.items()}


def open_test_client(*routers, access=None, **app_options):
    """Call an application in this process; nothing listens. By default it needs no token."""
    from fastapi.testclient import TestClient

    from traitface.server.app import create_app
    from traitface.server.middleware import AccessPolicy

    app = create_app(access or AccessPolicy(allow_anonymous=True), *routers, **app_options)
    return TestClient(app, "http://localhost", raise_server_exceptions=False)


def start_upload(url, content_length):
    """Send the headers of an upload, and return the open socket."""
    connection = socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=30)
    connection.sendall(
        b"POST /api/verify HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: multipart/form-data; boundary=x\r\n"
        b"Authorization: Bearer %b\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
        % (SERVER_TOKEN.encode(), content_length)
    )
    return connection


def intercept_next_request(page, pattern, handle_route):
    """Pass the next request that matches `pattern` to `handle_route`, and let later ones through.

    A route with `times=1` is removed when it expires, and Playwright then continues its pending request.
    """
    handlers = iter([handle_route])
    page.route(pattern, lambda route: next(handlers, lambda later: later.fallback())(route))
