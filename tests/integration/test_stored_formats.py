"""The files in stored-1 are frozen: a change that fails here needs a new format version and a migration."""

import shutil
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

import traitface
from tests.helpers import DATA_DIRECTORY
from traitface.annotation.labeling import LabelingTask
from traitface.annotation.study import Study
from traitface.datasets.pairs import Pair


@pytest.fixture
def stored_directory(hopper_image, composite_image, tmp_path):
    directory = shutil.copytree(DATA_DIRECTORY / "stored-1", tmp_path / "stored")
    (directory / "photos").mkdir()
    shutil.copy(hopper_image, directory / "photos/a.jpg")
    shutil.copy(composite_image, directory / "photos/b.png")
    return directory


def test_open_index_searches_and_updates_when_format_is_1(stored_directory, composite_image):
    model = traitface.load_model(DATA_DIRECTORY / "format-1")
    index = traitface.open_index(stored_directory / "index", model)
    # Expected scores come from the stored traits, because a newer detector shifts the landmarks.
    query, expected = model.describe(composite_image)[0].traits, {}
    for row in pq.read_table(stored_directory / "index").to_pylist():
        row |= zip(index.manifest.similes, np.array(row["similes"]) / 127, strict=True)
        scores = np.array([row.get(trait.name, 0) for trait in model.traits], np.float32)
        expected[row["path"]] = model.compare(query, replace(query, scores=scores)).score
    assert {hit.path.name: hit.score for hit in index.search(like=composite_image)} == pytest.approx(
        expected, abs=0.005
    )
    assert abs(expected["a.jpg"] - expected["b.png"]) > 0.01
    # A text search works without the index's model.
    assert len(traitface.open_index(stored_directory / "index").search(index.manifest.attributes[0])) == 2
    (stored_directory / "photos/a.jpg").unlink()
    assert (
        traitface.build_index(stored_directory / "photos", stored_directory / "index", model=model).faces == 1
    )


def test_labeling_task_returns_stored_progress_when_format_is_1(stored_directory):
    assert LabelingTask(stored_directory / "labels.sqlite", stored_directory / "photos").get_progress() == [
        ("Smiling", 1, 1, 0, 0)
    ]


def test_study_returns_stored_judgments_when_format_is_1(stored_directory):
    study = Study(
        stored_directory / "study.sqlite",
        [Pair(stored_directory / "photos/a.jpg", stored_directory / "photos/b.png", False)],
    )
    assert study.required_judgments == 4
    assert [
        (judgment.participant, judgment.is_same, judgment.confidence) for judgment in study.list_judgments()
    ] == [("ann", False, 3)]
