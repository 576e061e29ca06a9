"""Outputs that users store or parse. The expected values in tests/data were recorded with release 0.1.0.

A failure means that a stored format or a public output has changed. Fix the code; do not record again.
"""

import csv
import hashlib
import json
import shutil

import pyarrow.parquet as pq
import pytest

import traitface
from tests.helpers import DATA_DIRECTORY
from tests.server.helpers import open_client
from traitface.datasets.celeba import read_celeba
from traitface.fitting.splits import is_held_out
from traitface.model.serialization import WEIGHTS_DIRECTORY, save_model

RELEASED_DEFAULT_MODEL = "default-v1"
MODEL_OPTION = ("--model", RELEASED_DEFAULT_MODEL)

EMBEDDING_MODEL = DATA_DIRECTORY / "format-1-embedding"
FROZEN_MODELS = {"frozen_svm": DATA_DIRECTORY / "format-1", "frozen_embedding": EMBEDDING_MODEL}
MODELS = {"released_default": RELEASED_DEFAULT_MODEL, "paper": "paper", **FROZEN_MODELS}
EXPECTED_PATH = DATA_DIRECTORY / "pinned_outputs.json"
SCORE_TOLERANCE = 1e-3

# Objects whose keys are data (paths, trait names or identities), not field names.
DATA_KEYED_OBJECTS = {
    "bad",
    "attributes",
    "components",
    "similes",
    "simile_auc",
    "parts",
    "photos",
    "skipped",
}


def assert_pinned(name, actual, tolerance=None):
    expected = json.loads(EXPECTED_PATH.read_text(encoding="utf-8"))[name]
    assert actual == (expected if tolerance is None else pytest.approx(expected, abs=tolerance))


def assert_pinned_keys(name, document):
    assert_pinned(f"keys/{name}", sorted(set(iter_key_paths(document))))


def iter_key_paths(value, path=""):
    """Yield the path of every key in a JSON value, such as `.evidence[].trait`."""
    if isinstance(value, list):
        for item in value:
            yield from iter_key_paths(item, f"{path}[]")
    elif isinstance(value, dict):
        is_data_keyed = path.rpartition(".")[2] in DATA_KEYED_OBJECTS
        for key, item in value.items():
            item_path = f"{path}.{'*' if is_data_keyed else key}"
            yield item_path
            yield from iter_key_paths(item, item_path)


def iter_schema_paths(schema, components, path=""):
    """Yield the path of every property below an OpenAPI node, following references."""
    if isinstance(schema, list):
        for item in schema:
            yield from iter_schema_paths(item, components, path)
    elif isinstance(schema, dict):
        if "$ref" in schema:
            schema = components[schema["$ref"].rpartition("/")[2]]
        for key, item in schema.get("properties", {}).items():
            yield f"{path}.{key}"
            yield from iter_schema_paths(item, components, f"{path}.{key}")
        for key in schema.keys() - {"properties"}:
            yield from iter_schema_paths(schema[key], components, path)


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


@pytest.fixture
def run_json(run_cli):
    def run(*arguments):
        result = run_cli(*arguments, "--json")
        assert result.exit_code == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    return run


@pytest.fixture(scope="module")
def image_pairs(images_by_identity, hopper_image):
    """Three mated and three non-mated pairs."""
    first, second, third = list(images_by_identity.values())[:3]
    mated = [(paths[0], paths[4]) for paths in (first, second, third)]
    return [*mated, (first[1], second[1]), (second[2], third[2]), (hopper_image, first[0])]


@pytest.fixture(scope="module")
def gallery_directory(images_by_identity, tmp_path_factory):
    directory = tmp_path_factory.mktemp("gallery")
    for name, paths in list(images_by_identity.items())[:2]:
        (directory / name).mkdir()
        for number, path in enumerate(paths[:3], 1):
            shutil.copy(path, directory / name / f"{number}.pgm")
    return directory


@pytest.fixture(scope="module")
def index_directory(gallery_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("pinned") / "index"
    traitface.build_index(gallery_directory, directory, model=RELEASED_DEFAULT_MODEL)
    return directory


@pytest.fixture
def small_pairs_table(image_pairs, tmp_path):
    rows = [(*pair, int(index < 3), "xy"[index % 2]) for index, pair in enumerate(image_pairs)]
    return write_csv(tmp_path / "pairs.csv", [("a", "b", "same", "site"), *rows])


@pytest.fixture
def labels_table(images_by_identity, tmp_path):
    rows = [
        (path, name, index % 2)
        for name in images_by_identity
        for index, path in enumerate(images_by_identity[name][:6])
    ]
    return write_csv(tmp_path / "labels.csv", [("photo", "person", "Smiling"), *rows])


@pytest.mark.parametrize("name", MODELS)
def test_load_model_gives_pinned_fingerprint_and_card_keys(name):
    model = traitface.load_model(MODELS[name])
    assert_pinned(f"fingerprint/{name}", model.fingerprint)
    assert_pinned_keys(f"card/{name}", model.card)


@pytest.mark.parametrize("network", ["proposer", "refiner"])
def test_shipped_detector_has_pinned_checksum(network):
    model_bytes = (WEIGHTS_DIRECTORY / "detector" / f"{network}.onnx").read_bytes()
    assert_pinned(f"fingerprint/detector/{network}", hashlib.sha256(model_bytes).hexdigest())


@pytest.mark.parametrize("name", MODELS)
def test_verify_gives_pinned_scores(name, image_pairs):
    model = traitface.load_model(MODELS[name])
    results = [model.verify(*pair) for pair in image_pairs]
    assert_pinned(f"scores/{name}", [result.score for result in results], SCORE_TOLERANCE)
    assert_pinned(f"log10_lrs/{name}", [result.log10_lr for result in results], 10 * SCORE_TOLERANCE)
    assert_pinned(f"verdicts/{name}", [result.verdict for result in results])


@pytest.mark.parametrize("name", FROZEN_MODELS)
def test_describe_gives_pinned_trait_scores_for_frozen_model(name, hopper_image):
    (description,) = traitface.load_model(MODELS[name]).describe(hopper_image)
    assert_pinned(f"trait_scores/{name}", description.traits.scores.tolist(), SCORE_TOLERANCE)


@pytest.mark.parametrize("name", FROZEN_MODELS)
def test_save_model_reproduces_frozen_manifest(name, tmp_path):
    save_model(traitface.load_model(MODELS[name]), tmp_path / "saved")
    actual, expected = (
        json.loads((path / "manifest.json").read_text()) for path in (tmp_path / "saved", MODELS[name])
    )
    # Format 2 adds one part, and keeps every other key in its order.
    assert (actual["format"], actual["parts"].pop("flag_thresholds")["type"]) == (2, "flag thresholds")
    for key in ("card", "files", "parts"):
        assert json.dumps(actual[key]) == json.dumps(expected[key])


def test_is_held_out_gives_pinned_split():
    assert_pinned("split/named", [number for number in range(100) if is_held_out(f"Zoë {number}")])


def test_read_celeba_gives_pinned_split(tmp_path):
    names = [f"{number:06}.jpg" for number in range(100)]
    (tmp_path / "img_align_celeba").mkdir()
    for name in names:
        (tmp_path / "img_align_celeba" / name).touch()
    (tmp_path / "list_attr_celeba.txt").write_text("100\nSmiling\n" + "\n".join(f"{n} 1" for n in names))
    (tmp_path / "identity_CelebA.txt").write_text("\n".join(f"{n} {i}" for i, n in enumerate(names)))
    assert_pinned("split/celeba", list(filter(is_held_out, read_celeba(tmp_path).identities)))


def test_build_index_writes_pinned_manifest_and_parquet_schema(index_directory):
    assert_pinned_keys("index/manifest", json.loads((index_directory / "_index.json").read_text()))
    shard_path = min(index_directory.glob("faces-*.parquet"))
    assert_pinned("index/columns", [f"{field.name}: {field.type}" for field in pq.read_schema(shard_path)])
    assert_pinned_keys("index/metadata", json.loads(pq.read_metadata(shard_path).metadata[b"traitface"]))


def test_face_commands_print_pinned_keys(run_json, image_pairs, hopper_image):
    assert_pinned_keys("verify", run_json("verify", *image_pairs[0], *MODEL_OPTION))
    assert_pinned_keys("describe", run_json("describe", hopper_image, *MODEL_OPTION))
    assert_pinned_keys("demo", run_json("demo", *MODEL_OPTION))


def test_index_prints_pinned_keys_and_reason_when_file_is_empty(run_json, hopper_image, tmp_path):
    directory = tmp_path / "images"
    directory.mkdir()
    shutil.copy(hopper_image, directory)
    (directory / "empty.jpg").touch()
    (report,) = run_json("index", directory, "--out", tmp_path / "index", *MODEL_OPTION)
    assert_pinned_keys("index", report)
    (reason,) = report["bad"].values()
    assert "empty" in reason and "empty.jpg" not in reason


def test_search_prints_pinned_keys(run_json, index_directory, image_pairs):
    assert_pinned_keys("search/query", run_json("search", index_directory, "smiling"))
    assert_pinned_keys("search/like", run_json("search", index_directory, "--like", image_pairs[0][0]))


def test_pairs_prints_pinned_keys(run_json, images_by_identity, tmp_path):
    directory = images_by_identity["Person 1"][0].parents[1]
    assert_pinned_keys("pairs", run_json("pairs", directory, "--out", tmp_path / "out.csv", "--count", 40))


def test_evaluate_prints_pinned_keys_for_tables(run_json, small_pairs_table, labels_table):
    pairs_result = run_json("evaluate", "pairs", small_pairs_table, "--by", "site", *MODEL_OPTION)
    assert_pinned_keys("evaluate/pairs", pairs_result)
    assert_pinned_keys("evaluate/attributes", run_json("evaluate", "attributes", labels_table, *MODEL_OPTION))


@pytest.mark.parametrize(
    ("protocol", "header", "mated_line"),
    [("lfw", "2\t1\n", "A\t1\t2\n"), ("pubfig", "# PubFig\n1\n1\t1\n", "A\t1\tA\t2\n")],
    ids=["lfw", "pubfig"],
)
def test_evaluate_prints_pinned_keys_for_protocol(
    run_json, hopper_image, tmp_path, protocol, header, mated_line
):
    for name, number in (("A", 1), ("A", 2), ("B", 1)):
        (tmp_path / name).mkdir(exist_ok=True)
        file_name = f"{name}_{number:04}.jpg" if protocol == "lfw" else f"{number}.jpg"
        shutil.copy(hopper_image, tmp_path / name / file_name)
    fold_count = 2 if protocol == "lfw" else 1
    (tmp_path / "pairs.txt").write_text(header + (mated_line + "A\t1\tB\t1\n") * fold_count)
    result = run_json("evaluate", protocol, tmp_path, "--pairs", tmp_path / "pairs.txt", *MODEL_OPTION)
    assert_pinned_keys(f"evaluate/{protocol}", result)


def test_train_prints_pinned_keys(run_json, labels_table, images_by_identity, pairs_table, tmp_path):
    network_option = ("--network", EMBEDDING_MODEL / "network-0.onnx")
    steps = {
        "attributes": (labels_table, *network_option),
        "similes": (images_by_identity["Person 1"][0].parents[1], "--person", "Person 1", *network_option),
        "verifier": (pairs_table,),
        "calibration": (pairs_table,),
    }
    model_option = ()
    for step, arguments in steps.items():
        result = run_json("train", step, *arguments, *model_option, "--out", tmp_path / step)
        assert_pinned_keys(f"train/{step}", result)
        model_option = ("--model", tmp_path / step)


def test_serve_returns_pinned_keys(start_server, index_directory, hopper_image):
    upload = ("portrait.jpg", hopper_image.read_bytes())
    requests = {"verify": ("a", "b"), "describe": ("photo",), "search": ("like",)}
    with (
        start_server("serve", "--index", index_directory) as (url, _),
        open_client(url) as client,
    ):
        for route, fields in requests.items():
            response = client.post(f"/api/{route}", files=dict.fromkeys(fields, upload))
            assert_pinned_keys(f"http/{route}", response.raise_for_status().json())
        assert_pinned_keys("http/error", client.post("/api/verify", files={"a": upload}).json())
        assert_pinned_keys("http/healthz", client.get("/healthz").json())
        openapi = client.get("/openapi.json").raise_for_status().json()
    for route in requests:
        operation = openapi["paths"][f"/api/{route}"]["post"]
        for section in ("requestBody", "responses"):
            paths = iter_schema_paths(operation[section], openapi["components"]["schemas"])
            assert_pinned(f"openapi/{route}/{section}", sorted(set(paths)))


def test_label_returns_pinned_keys(start_server, run_json, gallery_directory, tmp_path):
    arguments = ("label", gallery_directory, "--answers", tmp_path / "labels.sqlite")
    task = {"labeller": "ann", "attribute": "Smiling"}
    with (
        start_server(*arguments) as (url, _),
        open_client(url) as client,
    ):
        grid = client.post("/api/grid", json=task).json()
        assert_pinned_keys("http/grid", grid)
        client.post(
            "/api/labels", json={**task, "answers": {grid["faces"][0]["id"]: True}}
        ).raise_for_status()
        assert_pinned_keys("http/progress", client.get("/api/progress").json())
    assert_pinned_keys("label", run_json(*arguments))


def test_study_returns_pinned_keys(start_server, run_json, image_pairs, tmp_path):
    rows = [("a", "b", "same"), (*image_pairs[0], 1), (*image_pairs[3], 0)]
    table = write_csv(tmp_path / "pairs.csv", rows)
    arguments = ("study", table, "--answers", tmp_path / "study.sqlite", "--judgements", 1, *MODEL_OPTION)
    with (
        start_server(*arguments) as (url, _),
        open_client(url) as client,
    ):
        for participant in "ABC":  # one for each mask condition, so that every trial is answered
            while (trial := client.post("/api/trial", json={"participant": participant}).json())["trial"]:
                assert_pinned_keys("http/trial", trial)
                answer = {"trial": trial["trial"], "same": True, "confidence": 1}
                client.post("/api/answer", json=answer).raise_for_status()
    assert_pinned_keys("study", run_json(*arguments))
