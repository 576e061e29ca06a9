import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from tests.helpers import encode_image
from tests.server.helpers import SERVER_TOKEN, make_uploads, open_client, open_test_client
from traitface import build_index
from traitface.search.index import ReloadingIndex
from traitface.server.routes.api import create_api_router

LONG_TEXT = "A" * 3000


@pytest.fixture
def client(server_url):
    with open_client(server_url) as client:
        yield client


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_verify_returns_cli_json(client, run_cli, hopper_image, two_face_image):
    uploads = make_uploads(a=hopper_image, b=two_face_image)
    response = client.post("/api/verify", files=uploads, data={"face_b": 1, "prior": 0.2})
    expected = run_cli("verify", hopper_image, two_face_image, "--face-b", 1, "--prior", 0.2, "--json")
    assert response.json() == json.loads(expected.stdout)


def test_describe_returns_cli_json(client, run_cli, two_face_image):
    expected = parse_json_lines(run_cli("describe", two_face_image, "--json").stdout)
    response = client.post("/api/describe", files=make_uploads(photo=two_face_image))
    assert response.json() == [{**face, "path": "two.png"} for face in expected]


def test_search_returns_cli_json(client, run_cli, hopper_image, index_directory):
    expected = parse_json_lines(run_cli("search", index_directory, "--like", hopper_image, "--json").stdout)
    assert client.post("/api/search", files=make_uploads(like=hopper_image)).json() == expected


def test_search_uses_new_index_after_update(default_model, hopper_image, composite_image, tmp_path):
    image_directory, index_directory = tmp_path / "photos", tmp_path / "index"
    image_directory.mkdir()
    first_path = shutil.copy(hopper_image, image_directory / "first.jpg")
    build_index(image_directory, index_directory)
    client = open_test_client(
        create_api_router(default_model, ReloadingIndex(index_directory, default_model))
    )

    def search_paths():
        response = client.post("/api/search", files=make_uploads(like=hopper_image))
        return [hit["path"] for hit in response.json()]

    assert search_paths() == [str(first_path)]
    first_path.unlink()
    second_path = shutil.copy(composite_image, image_directory / "second.png")
    build_index(image_directory, index_directory)
    assert search_paths() == [str(second_path)]


@pytest.mark.parametrize(
    ("query", "data", "field", "expected_detail"),
    [
        ("", {"prior": "nan"}, "prior", "prior: "),
        ("", {"face-a": "2"}, "face-a", "face-a: "),
        ("", {"prior": ["0.1", "0.2"]}, "prior", "prior: given 2 times"),
        ("?prior=0.1", {}, "prior", "in the form"),
    ],
)
def test_verify_names_field_when_option_is_invalid(client, hopper_image, query, data, field, expected_detail):
    uploads = make_uploads(a=hopper_image, b=hopper_image)
    response = client.post(f"/api/verify{query}", files=uploads, data=data)
    error = response.json()
    assert (response.status_code, error["code"], error["field"]) == (422, "invalid_field", field)
    assert expected_detail in error["detail"]


def test_verify_reads_no_file_when_field_is_a_path(client, hopper_image):
    response = client.post("/api/verify", files=make_uploads(a=hopper_image), data={"b": str(hopper_image)})
    assert response.status_code == 422
    assert "b: expected a file, got text" in response.json()["detail"]


@pytest.mark.parametrize(
    ("image_fixture", "data", "code", "expected_detail"),
    [
        (None, {}, "invalid_image", "empty.jpg: the file is empty"),
        ("no_face_image", {}, "no_face", "china.jpg: no face"),
        ("two_face_image", {}, "several_faces", "face_b"),
        ("no_face_image", {"face_b": 1}, "no_face", "china.jpg: no face"),
        ("two_face_image", {"face_b": 3}, "face_not_found", "2 faces"),
    ],
)
def test_verify_returns_code_when_image_is_unusable(
    client, request, hopper_image, image_fixture, data, code, expected_detail
):
    uploads = {**make_uploads(a=hopper_image), "b": ("empty.jpg", b"")}
    if image_fixture:
        uploads |= make_uploads(b=request.getfixturevalue(image_fixture))
    response = client.post("/api/verify", files=uploads, data=data)
    error = response.json()
    assert (response.status_code, error["code"], error["field"]) == (422, code, "b")
    assert expected_detail in error["detail"]
    assert ("faces" in error) == (image_fixture == "two_face_image")


@pytest.mark.parametrize(("route", "field"), [("verify", "a"), ("search", "like")])
def test_error_lists_faces_when_none_dominates(client, two_face_image, hopper_image, route, field):
    faces = client.post("/api/describe", files=make_uploads(photo=two_face_image)).json()
    uploads = make_uploads(**{field: two_face_image}) | (make_uploads(b=hopper_image) if field == "a" else {})
    error = client.post(f"/api/{route}", files=uploads).json()
    assert (error["code"], error["field"]) == ("several_faces", field)
    assert error["faces"] == [{"number": face["number"], "box": face["box"]} for face in faces]


@pytest.mark.parametrize(
    ("path", "request_options"),
    [
        (f"/api/describe?{LONG_TEXT}=1", {"files": {"photo": b""}}),
        ("/api/describe", {"files": {"photo": (LONG_TEXT, b"text")}}),
        ("/api/describe", {"files": {"photo": b""}, "data": {LONG_TEXT: "1"}}),
        ("/api/describe", {"files": {"photo": b""}, "data": {LONG_TEXT: ["1", "2"]}}),
        ("/api/describe", {"files": {"photo": b""}, "data": {"sensitive": LONG_TEXT}}),
        ("/api/describe", {"files": {"photo": b""}, "data": {f"{'A' * 9}{i}": "1" for i in range(500)}}),
        ("/api/describe", {"data": {"photo": LONG_TEXT}}),
        ("/api/search", {"data": {"query": LONG_TEXT}}),
        (f"/{LONG_TEXT}", {}),
    ],
    ids=["query", "filename", "unknown", "repeated", "value", "many", "text", "search", "path"],
)
def test_error_echoes_only_short_prefix_when_input_is_long(client, path, request_options):
    response = client.post(path, **request_options)
    assert response.is_client_error and response.json()["code"]
    assert response.text.count("A") <= 120


def test_describe_refuses_raw_thumbnail_when_upload_has_raw_suffix(client, hopper_image):
    content = encode_image(Image.open(hopper_image), "TIFF")
    error = client.post("/api/describe", files={"photo": (f"{'a' * 100}.NEF", content)}).json()
    assert error["code"] == "invalid_image" and "camera RAW" in error["detail"]


def test_verify_returns_each_clients_result_when_requests_are_concurrent(client, images_by_identity):
    pairs = [make_uploads(a=paths[0], b=paths[1]) for paths in list(images_by_identity.values())[:8]]

    def request_score(uploads):
        return client.post("/api/verify", files=uploads).json()["score"]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(request_score, pairs * 4)) == list(map(request_score, pairs)) * 4


def test_api_conforms_to_openapi_schema(server_url, tmp_path):
    result = subprocess.run(
        [
            *(sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()"),
            *("run", f"{server_url}/openapi.json", "--seed", "0", "--max-examples", "25", "--no-color"),
            *("--header", f"Authorization: Bearer {SERVER_TOKEN}"),
            # Random bytes match the schema of a file, but are correctly rejected as images.
            *("--checks", "all", "--exclude-checks", "positive_data_acceptance"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
