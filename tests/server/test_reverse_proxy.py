"""The server behind a real nginx, with the `location` block that docs/api.md gives."""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.server.helpers import AUTH_HEADERS, make_sign_in_url, make_uploads, open_client

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
NGINX_CONFIG = """
daemon off; pid nginx.pid; error_log error.log;
events {{}}
http {{
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    server {{ listen 127.0.0.1:{port}; {location} }}
}}
"""
PUBLIC_HOST = "faces.example.org"

pytestmark = pytest.mark.skipif(not NGINX, reason="needs nginx")


@pytest.fixture(scope="module")
def proxy_url(start_server, index_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("nginx")
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text(encoding="utf-8")
    location = re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1]
    options = "--index", index_directory, "--allowed-host", PUBLIC_HOST, "--root-path", "/faces"
    with start_server("serve", *options) as (url, _), socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        location = location.replace("http://127.0.0.1:8000", url)
        (directory / "nginx.conf").write_text(NGINX_CONFIG.format(port=port, location=location))
        # nginx inherits the sockets that $NGINX lists, so there is no race for the port and no wait.
        listener.setblocking(False)
        with subprocess.Popen(
            [NGINX, "-p", directory, "-c", "nginx.conf", "-e", "error.log"],
            env={**os.environ, "NGINX": f"{listener.fileno()};"},
            pass_fds=[listener.fileno()],
        ) as process:
            listener.close()
            try:
                yield f"http://127.0.0.1:{port}/faces"
            finally:
                process.terminate()


def test_api_works_behind_proxy(proxy_url, hopper_image):
    headers = {"Host": PUBLIC_HOST, "Origin": f"https://{PUBLIC_HOST}"}
    uploads = {**make_uploads(a=hopper_image), "b": hopper_image.read_bytes() + bytes(3_000_000)}
    with open_client(proxy_url, headers) as client:
        assert client.get("/healthz").json() == {"status": "ok"}
        assert client.get("/healthz", headers={"Host": "other.example"}).status_code == 403
        assert client.post("/api/search", data={"query": "smiling"}).json()["code"] == "unauthorized"
        assert client.post("/api/verify", files=uploads, headers=AUTH_HEADERS).json()["verdict"] == "same"


def test_page_works_behind_proxy(page, proxy_url, hopper_image):
    responses = []
    page.on("response", lambda response: responses.append(response))
    page.goto(make_sign_in_url(proxy_url))
    page.get_by_role("link", name="Search").click()
    page.set_input_files("#like input[type=file]", hopper_image)
    page.locator("#hits .original").first.click()
    page.get_by_role("link", name="Compare this face").click()
    expect(page.locator("#result .verdict")).to_have_text("Same person")
    expect(page).to_have_url(f"{proxy_url}/")
    assert [r.url for r in responses if not (r.ok and r.url.startswith(f"{proxy_url}/"))] == []
