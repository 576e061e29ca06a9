"""Run the documentation's examples in a directory that holds the files that they name."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

import traitface
from tests.server.helpers import SERVER_TOKEN
from traitface.server import app as app_module

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
# These commands need public data sets, a cluster or third-party weights, so they run with --help.
PARSE_ONLY_PATTERN = re.compile(r"lfw/|pubfig/|data/|--ray|identity\.onnx|--model similes")


def read_code_blocks(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))


def read_commands(page, program):
    script = read_code_blocks(page, "sh").replace("\\\n", "")
    return [line.partition(" #")[0] for line in re.findall(rf"(?:^|&& )({program} .*)", script, re.MULTILINE)]


@pytest.fixture
def example_directory(
    hopper_image, composite_image, image_directory, images_by_identity, pairs_table, tmp_path, monkeypatch
):
    shutil.copy(hopper_image, tmp_path / "a.jpg")
    shutil.copy(composite_image, tmp_path / "b.jpg")
    shutil.copytree(image_directory, tmp_path / "photos")
    shutil.copy(hopper_image, tmp_path / "photos/hopper.jpg")
    (tmp_path / "people").symlink_to(images_by_identity["Person 1"][0].parents[1])
    shutil.copy(pairs_table, tmp_path / "pairs.csv")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def simulated_clients(monkeypatch):
    """Replace the listener with a test client that submits labels and study answers."""

    def run_clients(app, access, *_):
        headers = {"Authorization": f"Bearer {access.token}"}
        with TestClient(app, "http://127.0.0.1", headers=headers) as client:
            assert client.get("/").is_success
            for labeler in "ABC" if client.get("/api/progress").is_success else "":
                task = {"labeller": labeler, "attribute": "Even"}
                while faces := client.post("/api/grid", json=task).json()["faces"]:
                    answers = {face["id"]: face["id"] % 2 == 0 for face in faces}
                    assert client.post("/api/labels", json={**task, "answers": answers}).is_success
            if trial := client.post("/api/trial", json={"participant": "A"}).json().get("trial"):
                answer = {"trial": trial, "same": True, "confidence": 3}
                assert client.post("/api/answer", json=answer).is_success

    monkeypatch.setattr(app_module, "run_server", run_clients)


@pytest.fixture
def training_data(page, example_directory, images_by_identity):
    """Write tables small enough to train on quickly. annotation.md writes its own labels."""
    if page.name == "training.md":
        Path("people").unlink()
        for name, photos in zip(("Aunt May", "Uncle Ben"), images_by_identity.values(), strict=False):
            shutil.copytree(photos[0].parent, Path("people", name))
        rows = "".join(
            f"{photo},{name},{label}\n"
            for name, photos in images_by_identity.items()
            for label, photo in enumerate(photos[:2])
        )
        for table, attribute in (("labels.csv", "Smiling"), ("freckles.csv", "Freckles")):
            Path(table).write_text(f"photo,person,{attribute}\n{rows}")
    elif page.name != "annotation.md":
        Path("labels.csv").write_text("photo,Smiling\na.jpg,no\nb.jpg,yes\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_without_error(page, training_data, simulated_clients, run_cli):
    for command in read_commands(page, "traitface"):
        result = run_cli(*shlex.split(command)[1:], *["--help"] * bool(PARSE_ONLY_PATTERN.search(command)))
        assert result.exit_code in ((0, 1) if " verify " in command else (0,)), (command, result.stderr)
    exec(read_code_blocks(page, "python"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_to_files_headings_and_identifiers(page):
    links = re.findall(r"\[([^]]*)\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for label, target, anchor in links:
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
        if path.suffix == ".py" and (name := re.fullmatch(r"`(\w+)`", label)):
            assert re.search(rf"^(def |class )?{name[1]}\b", path.read_text(encoding="utf-8"), re.MULTILINE)


def test_pdoc_documents_every_public_name_without_warnings(tmp_path):
    (command,) = read_commands(ROOT / "CONTRIBUTING.md", "pdoc")
    process = subprocess.run(
        [sys.executable, "-m", *shlex.split(command)], cwd=tmp_path, capture_output=True, text=True
    )
    assert (process.returncode, process.stderr) == (0, "")
    page = (tmp_path / "build/api/traitface.html").read_text(encoding="utf-8")
    # Cut each section before its first member, whose docstring would otherwise count.
    sections = re.findall(r'<section id="(\w+)">(.*?)(?:<div id=|</section>)', page, re.DOTALL)
    assert {name for name, html in sections if 'class="docstring"' in html} == set(traitface.__all__)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl_examples_succeed_against_a_running_server(example_directory, server_url):
    commands = read_commands(ROOT / "docs/api.md", "curl")
    assert commands
    for command in commands:
        arguments = shlex.split(command.replace("http://127.0.0.1:8000", server_url))
        arguments += ["--oauth2-bearer", SERVER_TOKEN]
        subprocess.run([*arguments, "--fail", "--noproxy", "*"], check=True, capture_output=True)
