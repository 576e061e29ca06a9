import json
import shutil
import tempfile

import numpy as np
import pytest
from PIL import Image, ImageDraw

import traitface
from tests.onnx_helpers import build_embedding_network, save_with_external_data
from traitface.fitting import custom
from traitface.fitting.network_loading import load_embedder


@pytest.fixture(scope="module")
def labels_table(images_by_identity, tmp_path_factory):
    """Real faces, half of them with a red dot painted on the forehead."""
    directory, lines = tmp_path_factory.mktemp("labels"), ["photo,person,Dot"]
    for name, paths in images_by_identity.items():
        for index, path in enumerate(paths):
            image = Image.open(path).convert("RGB")
            if index % 2:
                ImageDraw.Draw(image).ellipse((38, 26, 54, 42), fill="red")
            image.save(directory / f"{name}-{index}.png")
            lines.append(f"{name}-{index}.png,{name},{index % 2}")
    (directory / "labels.csv").write_text("\n".join(lines))
    return directory / "labels.csv"


@pytest.fixture(scope="module")
def people_directory(images_by_identity):
    return images_by_identity["Person 1"][0].parents[1]


@pytest.fixture
def network_path(tmp_path):
    return save_with_external_data(build_embedding_network(), tmp_path / "network" / "model.onnx")


@pytest.fixture
def train_model(run_cli, tmp_path):
    """Run a `train` command that writes to `tmp_path / name`, and return its JSON."""

    def train(name, *arguments):
        result = run_cli("train", *arguments, "--out", tmp_path / name, "--json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return train


def test_train_builds_working_model_from_user_data(
    run_cli, train_model, labels_table, people_directory, images_by_identity, pairs_table, tmp_path
):
    first, second = list(images_by_identity.values())[:2]
    (entry,) = train_model("1", "attributes", labels_table)["card"]["attributes"]
    assert entry["held_out"] > 0.9 and 1 <= len(entry["features"]) <= 6
    assert "no verifier" in run_cli("verify", *first[:2], "--model", tmp_path / "1").stderr

    similes = train_model("2", "similes", people_directory, "--model", tmp_path / "1")
    assert similes["traits"] == 1 + 8 * len(images_by_identity)
    assert min(similes["card"]["simile_auc"].values()) > 0.9

    card = train_model("3", "verifier", pairs_table, "--model", tmp_path / "2", "--pose-and-quality")["card"]
    assert card["verifier"]["accuracy"] > 0.9
    model = traitface.load_model(tmp_path / "3")
    assert model.verify(first[9], first[4]).log10_lr > 0 > model.verify(first[9], second[9]).log10_lr
    result = run_cli("evaluate", "attributes", labels_table, "--model", tmp_path / "3", "--json")
    assert json.loads(result.stdout)["attributes"][0]["balanced_accuracy"] > 0.9


def test_train_keeps_scores_when_extending_builtin_model(
    run_cli, train_model, labels_table, people_directory, images_by_identity, tmp_path
):
    train_model("1", "attributes", labels_table, "--model", "paper")
    train_model("2", "similes", people_directory, "--person", "Person 1", "--model", tmp_path / "1")
    base, extended = traitface.load_model("paper"), traitface.load_model(tmp_path / "2")
    paths = [paths[4] for paths in images_by_identity.values()]
    assert len(extended.traits) == len(base.traits) + 1 + 8
    assert extended.verify(*paths[:2]).score == base.verify(*paths[:2]).score
    assert "Dot" in extended.describe(labels_table.parent / "Person 1-1.png")[0].summary
    assert np.argmax([extended.describe(path)[0].similes["whole face like Person 1"] for path in paths]) == 0
    result = run_cli("train", "attributes", labels_table, "--model", tmp_path / "2", "--out", tmp_path / "3")
    assert "already has Dot" in result.stderr


def test_train_builds_self_contained_model_on_user_network(
    train_model, network_path, labels_table, people_directory, pairs_table, tmp_path
):
    train_model("1", "similes", people_directory, "--network", network_path)
    train_model("2", "attributes", labels_table, "--network", network_path, "--model", tmp_path / "1")
    shutil.rmtree(network_path.parent)
    card = train_model("3", "verifier", pairs_table, "--kind", "cosine", "--model", tmp_path / "2")["card"]
    assert card["attributes"][0]["held_out"] > 0.9 and card["verifier"]["accuracy"] > 0.95


@pytest.mark.parametrize("name", ["Random", "Smiling"])
def test_describe_shows_custom_attribute_when_it_has_no_report_threshold(
    name, run_cli, train_model, network_path, images_by_identity, tmp_path
):
    paths = [path for paths in images_by_identity.values() for path in paths[:6]]
    rows = [f"{path},{path.parent.name},{index % 2}" for index, path in enumerate(paths)]
    (tmp_path / "labels.csv").write_text("\n".join([f"photo,person,{name}", *rows]))
    (entry,) = train_model("1", "attributes", tmp_path / "labels.csv", "--network", network_path)["card"][
        "attributes"
    ]
    assert traitface.load_model(tmp_path / "1").traits[0].report_threshold is None
    output = " ".join(run_cli("describe", paths[0], "--model", tmp_path / "1").stdout.split())
    assert f"custom {name}: " in output
    assert f"{entry['held_out']:.0%} balanced accuracy on {entry['held_out_faces']} held-out faces" in output


@pytest.mark.parametrize("model_name", ["default", "paper"])
def test_describe_shows_no_custom_attribute_when_model_is_built_in(model_name, run_cli, hopper_image):
    result = run_cli("describe", hopper_image, "--model", model_name)
    assert result.exit_code == 0 and "held-out" not in result.stdout


def test_train_attributes_skips_column_when_it_has_too_few_labels(
    run_cli, labels_table, network_path, tmp_path
):
    header, first_row, *rows = labels_table.read_text().splitlines()
    table_path = labels_table.with_name("unfinished.csv")
    table_path.write_text(
        "\n".join([f"{header},Hat,Empty", f"{first_row},1,", *(f"{row},," for row in rows)])
    )
    result = run_cli("train", "attributes", table_path, "--network", network_path, "--out", tmp_path / "1")
    assert result.exit_code == 0, result.stderr
    assert "too few labels for Hat" in result.stderr and "too few labels for Empty" in result.stderr
    assert [trait.name for trait in traitface.load_model(tmp_path / "1").traits] == ["Dot"]


def test_add_similes_keeps_no_named_file_of_faces_while_fitting(
    default_model, network_path, image_directory, tmp_path, monkeypatch
):
    """Windows could not delete such a file while the faces are mapped."""
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    fit, listings = custom.fit_embedding_similes, []

    def list_files_and_fit(*arguments):
        listings.append(list((tmp_path / "temp").rglob("*")))
        return fit(*arguments)

    monkeypatch.setattr(custom, "fit_embedding_similes", list_files_and_fit)
    custom.add_similes(default_model, image_directory, embedder=load_embedder(str(network_path)))
    assert listings == [[]]


@pytest.mark.parametrize(
    ("command", "data_name", "message"),
    [
        ("attributes", "labels.csv", "too few labels for Hat"),
        ("similes", "people", "needs a second person"),
        ("verifier", "pairs.csv", "at least 10 pairs"),
    ],
)
def test_train_fails_and_writes_nothing_when_data_is_insufficient(
    command, data_name, message, run_cli, images_by_identity, hopper_image, tmp_path
):
    (tmp_path / "labels.csv").write_text(f"photo,Hat\n{hopper_image},1")
    (tmp_path / "pairs.csv").write_text(f"a,b,same\n{hopper_image},{hopper_image},1")
    shutil.copytree(images_by_identity["Person 1"][0].parent, tmp_path / "people" / "Solo")
    result = run_cli("train", command, tmp_path / data_name, "--out", tmp_path / "out")
    assert result.exit_code == 2 and message in result.stderr and data_name in result.stderr
    assert not (tmp_path / "out").exists()
