import json
import os

import pytest

import traitface
from tests.server.helpers import make_uploads, open_client


@pytest.fixture
def photos(images_by_identity):
    return images_by_identity["Person 1"]


@pytest.fixture
def template_path(run_cli, photos, tmp_path):
    path = tmp_path / "person.tft"
    result = run_cli("enroll", *photos[:3], "--out", path, "--json")
    assert (result.exit_code, json.loads(result.stdout)["photo_count"]) == (0, 3)
    return path


@pytest.fixture
def client(start_server):
    with start_server("serve") as (url, _), open_client(url) as client:
        yield client


def make_photo_uploads(paths):
    return [("photos", (f"{index}.pgm", path.read_bytes())) for index, path in enumerate(paths)]


def test_enroll_writes_an_owner_only_file_and_never_overwrites(run_cli, template_path, photos):
    assert os.name == "nt" or template_path.stat().st_mode & 0o777 == 0o600
    assert run_cli("enroll", photos[0], "--out", template_path).exit_code == 2
    assert template_path.read_bytes() == traitface.enroll(photos[:3]).to_bytes()


@pytest.mark.parametrize("sides", ["A", "B", "AB"])
def test_terminal_and_report_show_a_template(run_cli, template_path, photos, tmp_path, sides):
    sources = [template_path if side in sides else photos[4] for side in "AB"]
    result = run_cli("verify", *sources, "--report", tmp_path / "report.html")
    assert result.exit_code == 0
    for text in (" ".join(result.stdout.split()), (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert [side for side in "AB" if f"{side} is a template of 3 photographs" in text] == list(sides)


def test_command_reports_errors_in_one_line(run_cli, template_path, photos, hopper_image, tmp_path):
    (corrupt_path := tmp_path / "corrupt.tft").write_bytes(template_path.read_bytes()[:-1])
    for arguments, expected in [
        (["enroll", *photos[:2], hopper_image, "--out", tmp_path / "new.tft"], f"{hopper_image}: seems"),
        (["verify", corrupt_path, hopper_image], "corrupt.tft: corrupt"),
        (["verify", template_path, hopper_image, "--model", "paper"], "person.tft: made by another model"),
        (["verify", template_path, hopper_image, "--face-b", "left"], "--face-b must be"),
    ]:
        result = run_cli(*arguments)
        assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
        assert expected in result.stderr
    assert not (tmp_path / "new.tft").exists()


def test_api_agrees_with_the_command(client, run_cli, template_path, photos, two_face_image, hopper_image):
    assert (
        client.post("/api/enroll", files=make_photo_uploads(photos[:3])).content == template_path.read_bytes()
    )
    uploads = make_uploads(a=template_path, b=two_face_image)
    for rule in ("largest", "central", "best_match"):
        expected = run_cli("verify", template_path, two_face_image, "--face-b", rule, "--json").stdout
        assert client.post("/api/verify", files=uploads, data={"face_b": rule}).json() == json.loads(expected)

    error = client.post("/api/enroll", files=make_photo_uploads([*photos[:2], hopper_image])).json()
    assert (error["code"], error["indices"], error["detail"][:6]) == ("different_people", [2], "2.pgm:")
    response = client.post("/api/verify", files=uploads | {"a": ("a", template_path.read_bytes()[:-1])})
    assert (response.status_code, response.json()["code"], response.json()["field"]) == (
        422,
        "invalid_template",
        "a",
    )
