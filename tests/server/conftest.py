import os
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")  # Playwright occupies the thread's event loop until it is closed
def browser():
    if not (executable := shutil.which("chromium")):
        pytest.skip("needs Chromium on the PATH")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=executable, args=CHROMIUM_FLAGS, chromium_sandbox=not is_root
        )


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a content policy violation or a request to another host."""
    violations = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", violations.append)
        page.on("console", lambda line: "Content Security" in line.text and violations.append(line.text))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or violations.append(request.url))
        yield page
    assert violations == []


@pytest.fixture(scope="session")
def group_image(images_by_identity, tmp_path_factory):
    """Thirty small faces in three rows."""
    canvas = Image.new("RGB", (2000, 700), "gray")
    paths = [path for identity_paths in images_by_identity.values() for path in identity_paths[:3]]
    for index, path in enumerate(paths[:30]):
        canvas.paste(Image.open(path), (50 + 195 * (index % 10), 80 + 200 * (index // 10)))
    path = tmp_path_factory.mktemp("group") / "group.jpg"
    canvas.save(path)
    return path
