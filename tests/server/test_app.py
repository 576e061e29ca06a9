import mimetypes
import shutil
import signal

import pytest
from fastapi import APIRouter

from tests.server.helpers import make_uploads, open_client, open_test_client, start_upload
from traitface.server import app as app_module


@pytest.fixture
def capture_server(run_cli, monkeypatch):
    """Run a command up to the point where it would serve, and return its client and its message."""
    monkeypatch.delenv("TRAITFACE_TOKEN", raising=False)

    def capture(*arguments):
        from fastapi.testclient import TestClient

        apps = []
        monkeypatch.setattr(app_module.gc, "freeze", lambda: None)
        monkeypatch.setattr(app_module.uvicorn.Server, "run", lambda self, _: apps.append(self.config.app))
        message = run_cli(*arguments, "--port", 0).stderr
        return TestClient(apps[0], "http://127.0.0.1"), message

    return capture


@pytest.mark.parametrize("command", ["serve", "label", "study"])
def test_server_requires_printed_token_when_it_stores_images(
    capture_server, index_directory, image_directory, pairs_table, tmp_path, command
):
    arguments = {
        "serve": ("--index", index_directory),
        "label": (image_directory, "--answers", tmp_path / "labels.sqlite"),
        "study": (pairs_table, "--answers", tmp_path / "study.sqlite"),
    }[command]
    path = {"serve": "/api/search", "label": "/api/grid", "study": "/api/trial"}[command]
    client, message = capture_server(command, *arguments)
    token = message.partition("/#token=")[2].split()[0]
    response = client.post(path)
    assert (response.status_code, response.json()["code"]) == (401, "unauthorized")
    assert client.post(path, headers={"Authorization": f"Bearer {token}"}).status_code == 422
    assert token not in client.get("/").raise_for_status().text


def test_serve_needs_no_token_without_index(capture_server, hopper_image):
    client, message = capture_server("serve")
    assert "token" not in message
    assert client.post("/api/describe", files=make_uploads(photo=hopper_image)).status_code == 200


def test_serve_does_not_print_configured_token(capture_server):
    assert "sixteen" not in capture_server("serve", "--token", "sixteen-characters")[1]


def test_healthz_returns_503_while_index_is_missing(capture_server, index_directory, tmp_path):
    index_copy = shutil.copytree(index_directory, tmp_path / "index")
    client, _ = capture_server("serve", "--index", index_copy)
    index_copy.rename(tmp_path / "moved")
    response = client.get("/healthz")
    assert (response.status_code, response.json()["code"]) == (503, "data_error")
    assert str(tmp_path) not in response.text
    (tmp_path / "moved").rename(index_copy)
    assert client.get("/healthz").json() == {"status": "ok"}


@pytest.mark.parametrize(
    ("name", "expected_type"), [("common.js", "text/javascript"), ("app.css", "text/css")]
)
def test_static_file_has_correct_type_when_registry_overrides_it(name, expected_type):
    mimetypes.add_type("text/plain", name[name.index(".") :])  # what reading the Windows registry does
    assert open_test_client().get(f"/static/{name}").headers["Content-Type"].startswith(expected_type)


@pytest.mark.parametrize(
    ("method", "path", "expected_status", "expected_code"),
    [
        ("GET", "/missing", 404, "not_found"),
        ("GET", "/static/missing.js", 404, "not_found"),
        ("POST", "/healthz", 405, "method_not_allowed"),
        ("GET", "/crash", 500, "internal_error"),
    ],
)
def test_error_has_code_when_no_route_handles_request(method, path, expected_status, expected_code):
    router = APIRouter()
    router.get("/crash")(lambda: 1 / 0)
    response = open_test_client(router).request(method, path)
    assert (response.status_code, response.json()["code"]) == (expected_status, expected_code)


def test_server_exits_on_sigterm_when_upload_is_stalled(start_server):
    with start_server("serve") as (url, process), open_client(url) as client:
        client.get("/healthz").raise_for_status()
        with start_upload(url, 99) as connection, connection.makefile("rb") as stream:
            assert stream.readline().startswith(b"HTTP/1.1 100")
            process.terminate()
            assert b'"code":"shutting_down"' in stream.read()
            assert process.wait(30) == -signal.SIGTERM
        assert "Traceback" not in process.stderr.read()
