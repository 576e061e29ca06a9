import csv
import hashlib
import json
import shutil

import pytest
from PIL import Image

import traitface
from traitface.enums import Mask
from traitface.imaging.io import read_image
from traitface.model.extraction import FaceSelection


def test_evaluate_pairs_counts_failure_to_acquire_as_error(
    run_cli, pairs_table, hopper_image, no_face_image, tmp_path
):
    table = tmp_path / "pairs.csv"
    table.write_text(f"{pairs_table.read_text()}{hopper_image},{no_face_image},0\n")
    result = json.loads(
        run_cli("evaluate", "pairs", table, "--scores", tmp_path / "out.csv", "--json").stdout
    )
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert (result["pairs"], result["failed_to_acquire"]) == (len(rows), 1)
    assert 0.95 < result["accuracy"] < 1
    assert (rows[0]["verdict"], rows[-1]["score"]) == ("same", "")


@pytest.mark.parametrize(
    "options", [(), ("--model", "paper", "--traits", "attributes", "--pose-and-quality")]
)
def test_evaluate_lfw_reads_official_layout(run_cli, images_by_identity, tmp_path, options):
    names, lines = [name.replace(" ", "_") for name in images_by_identity][:12], ["3\t16"]
    for index, (name, photos) in enumerate(zip(names, images_by_identity.values(), strict=False)):
        (tmp_path / name).mkdir()
        for number, photo in enumerate(photos[:5], 1):
            Image.open(photo).save(tmp_path / name / f"{name}_{number:04d}.jpg")
        lines += [f"{name}\t{shot}\t5\n{name}\t{shot}\t{names[index ^ 1]}\t{shot}" for shot in range(1, 5)]
    (tmp_path / "pairs.txt").write_text("\n".join(lines))
    result = json.loads(
        run_cli("evaluate", "lfw", tmp_path, "--pairs", tmp_path / "pairs.txt", "--json", *options).stdout
    )
    assert (result["pairs"], len(result["folds"]), "refitted" in result["verifier"]) == (96, 3, bool(options))
    assert result["accuracy"] > 0.8


@pytest.mark.parametrize(("name", "floor"), [("default", 0.96), ("paper", 0.84)])
def test_evaluate_pairs_reaches_minimum_accuracy_on_lfw_sample(run_cli, external_data_directory, name, floor):
    result = json.loads(
        run_cli(
            "evaluate", "pairs", external_data_directory / "photos/pairs.csv", "--model", name, "--json"
        ).stdout
    )
    assert result["accuracy"] >= floor


def test_evaluate_pairs_uses_likelihood_ratio_when_all_pairs_are_mated(
    run_cli, hopper_image, composite_image, tmp_path
):
    (tmp_path / "pairs.csv").write_text("a,b,same\n" + f"{hopper_image},{composite_image},1\n" * 3)
    assert json.loads(run_cli("evaluate", "pairs", tmp_path / "pairs.csv", "--json").stdout)["accuracy"] == 0


def test_evaluate_lfw_takes_view_1_threshold_from_training_list(run_cli, images_by_identity, tmp_path):
    for name, photos in zip("AB", images_by_identity.values(), strict=False):
        (tmp_path / name).mkdir()
        for number in (1, 2):
            Image.open(photos[number]).save(tmp_path / name / f"{name}_{number:04d}.jpg")
    (tmp_path / "pairsDevTest.txt").write_text("1\nA 1 2\nA 1 B 1\n")
    accuracies = []
    # In the second list, an image paired with its copy is labeled non-mated, which raises the threshold.
    shutil.copytree(tmp_path / "A", tmp_path / "C")
    (tmp_path / "C/A_0001.jpg").rename(tmp_path / "C/C_0001.jpg")
    for training in ("1\nB 1 2\nA 2 B 2\n", "1\nB 1 2\nA 1 C 1\n"):
        (tmp_path / "pairsDevTrain.txt").write_text(training)
        run = run_cli("evaluate", "lfw", tmp_path, "--pairs", tmp_path / "pairsDevTest.txt", "--json")
        result = json.loads(run.stdout)
        assert result["pairs"] == 2 and "training pairs" in result["verifier"]
        accuracies.append(result["accuracy"])
    assert accuracies == [1, 0.5]


def test_locate_face_applies_complementary_masks(hopper_image, detector):
    photo = read_image(hopper_image)
    (tight, face), (inverse, _) = (FaceSelection(mask).locate_face(photo, detector) for mask in Mask)
    assert (tight.pixels + inverse.pixels == photo.pixels).all()
    for x, y in face.landmarks.round().astype(int):
        assert tight.pixels[y, x].any() and not inverse.pixels[y, x].any()
    assert tight.pixels.any(axis=2).sum() < face.box.area


def test_evaluate_pairs_loses_accuracy_with_inverse_mask(run_cli, external_data_directory):
    tight, inverse = (
        json.loads(
            run_cli(
                "evaluate", "pairs", external_data_directory / "photos/pairs.csv", "--mask", mask, "--json"
            ).stdout
        )
        for mask in Mask
    )
    assert tight["accuracy"] > 0.94 and inverse["accuracy"] < 0.85
    assert inverse["verdicts"]["different_people"]["same"] == 0
    assert inverse["failed_to_acquire"] == tight["failed_to_acquire"]


def test_evaluate_pubfig_checks_md5s_and_uses_face_boxes(
    run_cli, hopper_image, composite_image, two_face_image, tmp_path
):
    files = {
        "G H/1.jpg": hopper_image,
        "E C/1.png": composite_image,
        "anything.png": two_face_image,
        "E C/2.png": composite_image,
    }
    for name, source in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(source, tmp_path / name)
    listed = [
        ("G H\t1", "150,100,370,340", hopper_image),
        ("G H\t2", "115,90,225,210", two_face_image),  # not the face nearest the center
        ("E C\t1", "170,60,280,180", composite_image),
        ("E C\t2", "1,1,9,9", tmp_path / "labels.txt"),
    ]
    (tmp_path / "labels.txt").write_text(
        "# labels\nG H\t1\tfrontal\tfrontal\tneutral\nG H\t2\tfrontal\tnon-frontal\tneutral\n"
    )
    (tmp_path / "eval_urls.txt").write_text(
        "".join(
            f"{person}\t-\t{box}\t{hashlib.md5(file.read_bytes()).hexdigest()}\n"
            for person, box, file in listed
        )
    )
    (tmp_path / "full.txt").write_text(
        "# PubFig\n1\n2\t2\nG H\t1\tG H\t2\nE C\t1\tE C\t2\nG H\t2\tE C\t1\nG H\t9\tE C\t1\n"
    )
    options = "--pairs", tmp_path / "full.txt", "--labels", tmp_path / "labels.txt", "--json"
    result = json.loads(run_cli("evaluate", "pubfig", tmp_path, *options).stdout)
    assert (result["pairs"], result["accuracy"]) == (2, 1)
    assert list(result["coverage"].values()) == [4, 2, 5, 3, 1, True]
    assert [list(groups) for groups in result["groups"].values()] == [
        [word, "unlabelled"] for word in ("easy", "difficult", "easy")
    ]


@pytest.mark.parametrize("name", ["default-v1", "default"])
def test_train_calibration_changes_likelihood_ratios_and_keeps_scores(
    name, run_cli, pairs_table, hopper_image, tmp_path
):
    assert (
        run_cli("train", "calibration", pairs_table, "--model", name, "--out", tmp_path / "ours").exit_code
        == 0
    )
    original, recalibrated = map(traitface.load_model, (name, tmp_path / "ours"))
    before, after = (model.verify(hopper_image, hopper_image) for model in (original, recalibrated))
    assert after.score == before.score and 0 < after.log10_lr < 2 < before.log10_lr
    if name == "default":  # the table has no babies, so what the model knows of them is kept
        assert (recalibrated.calibration.match_weights[1:] == original.calibration.match_weights[1:]).all()
    else:
        assert recalibrated.calibration.calibrators["baby"] == original.calibration.calibrators["baby"]
