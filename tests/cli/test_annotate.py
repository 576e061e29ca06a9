import csv
import json
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

import traitface
from tests.helpers import decode_data_uri
from tests.server.helpers import open_client
from traitface.annotation.labeling import LabelingTask
from traitface.annotation.study import Study
from traitface.datasets.pairs import read_pairs_table


@pytest.fixture
def path(tmp_path):
    return tmp_path / "answers.sqlite"


@pytest.fixture
def labeled_directory(hopper_image, path, tmp_path):
    """Three images, which one labeler has marked yes, yes and no."""
    directory = tmp_path / "photos"
    directory.mkdir()
    for name in "abc":
        shutil.copy(hopper_image, directory / f"{name}.jpg")
    task = LabelingTask(path, directory)
    task.record_answers("Ann", task.add_attribute("Bald"), {1: True, 2: True, 3: False})
    return directory


@pytest.fixture
def small_pairs_table(pairs_table, tmp_path):
    """Three mated and three non-mated pairs."""
    (tmp_path / "pairs.csv").write_text("\n".join(pairs_table.read_text().splitlines()[:7]))
    return tmp_path / "pairs.csv"


def test_label_leaves_database_unchanged_when_exporting(labeled_directory, path, run_cli, tmp_path):
    expected = path.read_bytes()
    arguments = "label", labeled_directory, "--answers", path, "--json"
    assert json.loads(run_cli(*arguments, "--agree", 1, "--export", tmp_path / "a.csv").stdout)["agree"] == 1
    assert json.loads(run_cli(*arguments).stdout)["agree"] == 3
    assert path.read_bytes() == expected


def test_label_counts_only_written_labels_when_images_are_missing(labeled_directory, path, run_cli, tmp_path):
    (labeled_directory / "a.jpg").unlink()
    arguments = "label", labeled_directory, "--answers", path, "--agree", 1, "--export"
    message = run_cli(*arguments, tmp_path / "a.csv").stderr
    assert "Bald: exported 1 yes and 1 no" in message
    assert f"1 missing photograph: {labeled_directory / 'a.jpg'}" in message
    [counts] = json.loads(run_cli(*arguments, tmp_path / "b.csv", "--json").stdout)["attributes"]
    assert (counts["positives"], counts["negatives"]) == (1, 1)


def test_label_names_the_cause_when_all_labeled_images_are_missing(
    labeled_directory, path, run_cli, tmp_path
):
    for image_path in list(labeled_directory.iterdir()):
        image_path.rename(image_path.with_suffix(".jpeg"))
    result = run_cli(
        "label", labeled_directory, "--answers", path, "--agree", 1, "--export", tmp_path / "a.csv"
    )
    assert result.exit_code == 2 and "every labeled photograph is missing" in result.stderr


def save_tinted_image(source, destination, is_tinted):
    gray = Image.open(source)
    blue = gray.point(lambda value: value * (0.6 if is_tinted else 1))
    Image.merge("RGB", (gray, gray, blue)).save(destination)


def detect_tint(data_uri):
    red, _, blue = decode_data_uri(data_uri).mean(axis=(0, 1))
    return bool(blue < 0.8 * red)


def test_label_exports_a_trainable_attribute_after_the_server_is_killed(
    start_server, run_cli, images_by_identity, path, tmp_path
):
    directory, table = tmp_path / "photos", tmp_path / "out/labels.csv"
    held_out_paths, *training_identities = images_by_identity.values()
    for identity, image_paths in enumerate(training_identities):
        (directory / str(identity)).mkdir(parents=True)
        for number, image_path in enumerate(image_paths[:6]):
            save_tinted_image(image_path, directory / str(identity) / f"{number}.png", number % 2)
    with start_server("label", directory, "--answers", path) as (url, _), open_client(url) as client:
        for labeler in ("Ann", "Bo", "Cy"):
            request = {"labeller": labeler, "attribute": "Golden"}
            while faces := client.post("/api/grid", json=request).json()["faces"]:
                assert set(faces[0]) == {"id", "picture"}
                answers = {face["id"]: detect_tint(face["picture"]) for face in faces}
                assert client.post("/api/labels", json={**request, "answers": answers}).status_code == 204
    assert run_cli("label", directory, "--answers", path, "--export", table, "--by-person").exit_code == 0
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert len(rows) == 6 * len(training_identities)
    assert all(int(row["Golden"]) == int(row["photo"][-5]) % 2 for row in rows)
    result = run_cli("train", "attributes", table, "--model", "default", "--out", tmp_path / "model")
    assert result.exit_code == 0, result.stderr
    model = traitface.load_model(tmp_path / "model")
    for is_tinted in (True, False):
        save_tinted_image(held_out_paths[0], tmp_path / "new.png", is_tinted)
        assert (model.describe(tmp_path / "new.png")[0].attributes["Golden"] > 0) == is_tinted


def test_study_fills_each_cell_exactly_when_participants_are_concurrent(
    start_server, run_cli, small_pairs_table, path, tmp_path
):
    arguments = "study", small_pairs_table, "--answers", path

    def answer_trials(participant):
        with open_client(url) as client:
            while (trial := client.post("/api/trial", json={"participant": participant}).json())["trial"]:
                assert set(trial) == {"trial", "pictures", "answered"}
                is_masked = (decode_data_uri(trial["pictures"][0]).max(axis=2) < 8).mean() > 0.1
                answer = {"trial": trial["trial"], "same": True, "confidence": 2 if is_masked else 1}
                assert client.post("/api/answer", json=answer).is_success

    with start_server(*arguments, "--judgements", 2) as (url, _), ThreadPoolExecutor(8) as pool:
        list(pool.map(answer_trials, "ABCDEFGH"))
    judgments = Study(path, read_pairs_table(small_pairs_table)[0]).list_judgments()
    assert set(Counter((row.pair_index, row.condition) for row in judgments).values()) == {2}
    assert len({(row.participant, row.pair_index) for row in judgments}) == len(judgments) == 36
    assert {(row.condition, row.confidence) for row in judgments} == {
        ("whole", 1),
        ("tight", 2),
        ("inverse", 2),
    }
    report = tmp_path / "report.html"
    results = json.loads(run_cli(*arguments, "--json", "--report", report).stdout)
    assert [result["people"]["accuracy"] for result in results.values()] == [0.5] * 3
    assert results["whole"]["model"]["accuracy"] == 1 and results["tight"]["paper"] == 0.9753
    assert report.read_text(encoding="utf-8").count("<img") == 3
    assert stat.S_IMODE(report.stat().st_mode) == 0o600


def test_study_reports_unshowable_and_inconclusive_pairs(
    hopper_image, no_face_image, path, run_cli, tmp_path
):
    (tmp_path / "pairs.csv").write_text(f"a,b,same\n{hopper_image},{no_face_image},0\n")
    study = Study(path, read_pairs_table(tmp_path / "pairs.csv")[0], required_judgments=1)
    while (trial := study.get_next_trial("Ann")).mask:
        study.withdraw_trial(trial.token)
    study.record_answer(trial.token, False, 5)
    result = run_cli("study", tmp_path / "pairs.csv", "--answers", path, "--report", tmp_path / "report.html")
    assert re.search(r"whole +1 of 1 .*tight +0 of 0", result.stdout, re.DOTALL)
    for text in (result.stderr, (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "tight: the target excludes 1 pair" in text and "inconclusive for 1 of 1 pair" in text


def test_study_skips_writes_and_heavy_imports_when_printing_results(small_pairs_table, path):
    study = Study(path, read_pairs_table(small_pairs_table)[0][:5])
    study.record_answer(study.get_next_trial("Ann").token, True, 3)
    expected = path.read_bytes()
    command = [sys.executable, "-X", "importtime", "-m", "traitface", "study", small_pairs_table]
    result = subprocess.run(
        [*command, "--answers", path, "--judgements", "2", "--json"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert json.loads(result.stdout)["whole"]["wanted"] == 12
    assert not re.findall(r"\| +(matplotlib|fastapi)\n", result.stderr)
    assert path.read_bytes() == expected


@pytest.mark.parametrize("name", ["original", os.fsdecode(b"caf\xe9")])
def test_study_accepts_a_moved_root_but_not_other_subdirectories(name, run_cli, hopper_image, path, tmp_path):
    def run_study(directory, first_pair):
        (directory / "pairs.csv").write_text(f"a,b,same\n{first_pair},1\n0.jpg,ann/1.jpg,0")
        return run_cli("study", directory / "pairs.csv", "--answers", path, "--json")

    directory = tmp_path / name
    for image_name in ("0.jpg", "ann/1.jpg", "ann/2.jpg", "cat/1.jpg", "cat/2.jpg"):
        (directory / image_name).parent.mkdir(exist_ok=True)
        shutil.copy(hopper_image, directory / image_name)
    assert "no such file" in run_study(directory, "ann/1.jpg,ann/2.jpg").stderr
    Study(path, read_pairs_table(directory / "pairs.csv")[0])
    assert "other pairs" in run_study(directory, "cat/1.jpg,cat/2.jpg").stderr
    assert run_study(directory.rename(tmp_path / "moved"), "ann/1.jpg,ann/2.jpg").exit_code == 0


def test_study_exits_130_when_interrupted(start_server, small_pairs_table, path):
    # A background job ignores SIGINT, and the server would inherit that.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with start_server("study", small_pairs_table, "--answers", path) as (url, process):
            with open_client(url) as client:
                assert client.get("/healthz").is_success
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
    finally:
        signal.signal(signal.SIGINT, previous_handler)
