import os
import shutil
import stat
from contextlib import suppress
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from traitface import DataError, SettingError
from traitface.annotation.database import ConflictError, Revision
from traitface.annotation.labeling import LabelingTask
from traitface.datasets.labels import read_labels_table

HAT = "Wearing Hat"


@pytest.fixture
def task(image_directory, tmp_path):
    task = LabelingTask(tmp_path / "labels.sqlite", image_directory)
    assert task.add_attribute(" wearing_hat") == HAT
    return task


@pytest.fixture
def voted_task(task):
    votes = {1: (True, True, True), 2: (False,) * 3, 3: (True, True, False), 4: (True, True, None)}
    for index, labeler in enumerate(("Ann", "Bo", "Cy")):
        task.record_answers(labeler, HAT, {image_id: row[index] for image_id, row in votes.items()})
    return task


def get_marks(task, labeler="Ann"):
    return {image_id: answer.is_present for image_id, answer in task.get_answers(labeler, HAT).items()}


def test_get_progress_counts_a_label_when_enough_votes_are_unanimous(voted_task):
    voted_task.record_answers(" ANN ", "wearing hat", {4: True, 5: False})  # The same labeler as "Ann".
    assert voted_task.get_progress() == [(HAT, 1, 1, 1, 1)]
    reopened = LabelingTask(voted_task.database.path, voted_task.directory, required_agreement=2)
    assert reopened.get_progress() == [(HAT, 2, 1, 0, 1)]


def test_get_pending_images_omits_decided_and_answered_images(voted_task):
    pending = list(voted_task.get_pending_images("Di", HAT))
    assert pending[0] == 4 and not {1, 2, 3} & set(pending)
    assert not {1, 2, 3, 4} & voted_task.get_pending_images("Cy", HAT).keys()


def test_record_answers_lifts_a_veto_when_it_is_corrected(voted_task):
    revision = Revision(replaces=[voted_task.get_answers("Cy", HAT)[3].revision])
    voted_task.record_answers("Cy", HAT, {3: True}, revision)
    assert voted_task.get_progress()[0].positives == 2


def test_record_answers_numbers_screens_once_when_a_save_is_repeated(task):
    for answers in ({1: True, 2: None}, {1: True, 2: None}, {3: False}):
        task.record_answers("Ann", HAT, answers)
    assert [answer[:2] for answer in task.get_answers("Ann", HAT).values()] == [
        (True, 1),
        (None, 1),
        (False, 2),
    ]


@pytest.mark.parametrize(
    ("attribute", "answers", "error_type", "message"),
    [
        (HAT, {2: True, 1: False}, ConflictError, "another tab"),
        (HAT, {2: True, 999: True}, SettingError, "no photograph with ID 999"),
        ("Hat\ud800", {2: True}, SettingError, "attribute name"),
        ("Bald", {2: True}, SettingError, "no attribute 'Bald'"),
    ],
)
def test_record_answers_saves_nothing_when_refused(task, attribute, answers, error_type, message):
    task.record_answers("Ann", HAT, {1: True})
    with pytest.raises(error_type, match=message):
        task.record_answers("Ann", attribute, answers)
    assert get_marks(task) == {1: True}


def test_record_answers_keeps_the_last_attempt_when_requests_are_reordered(task):
    labeler_numbers = count()

    @given(st.lists(st.sampled_from([True, False, None]), min_size=1, max_size=4), st.data())
    def check_attempts(marks, data):
        labeler = f"labeler {next(labeler_numbers)}"
        task.record_answers(labeler, HAT, {1: False}, Revision("loaded"))
        revision_ids = ["loaded", *map(str, range(len(marks)))]
        for index in data.draw(st.permutations(range(len(marks)))):
            revision = Revision(str(index), revision_ids[: index + 1])
            with suppress(ConflictError):
                task.record_answers(labeler, HAT, {1: marks[index]}, revision)
        assert get_marks(task, labeler) == {1: marks[-1]}

    check_attempts()


def test_add_attribute_distinguishes_symbols_but_not_letter_case(task):
    names = [task.add_attribute(name) for name in ("Age > 40", "Age < 40", "AGE > 40")]
    assert names == ["Age > 40", "Age < 40", "Age > 40"]


@pytest.mark.parametrize(
    ("name", "cause"), [("photo", "reserved column"), ("Person", "reserved column"), ("=1+1", "must start")]
)
def test_add_attribute_raises_with_the_cause_when_name_is_invalid(task, name, cause):
    with pytest.raises(SettingError, match=cause):
        task.add_attribute(name)


def test_remove_attribute_hides_it_until_it_is_added_again(voted_task, tmp_path):
    voted_task.remove_attribute("wearing hat")
    assert voted_task.get_progress() == []
    with pytest.raises(DataError, match="no label yet"):
        voted_task.export_labels(tmp_path / "labels.csv", by_person=False)
    voted_task.add_attribute(HAT)
    assert voted_task.get_progress() == [(HAT, 1, 1, 1, 0)]


def test_export_labels_writes_an_owner_only_table_of_agreed_labels(voted_task, tmp_path):
    voted_task.add_attribute("Bald")
    export = voted_task.export_labels(tmp_path / "labels.csv", by_person=False)
    assert export == ([(HAT, 1, 1, 1, 0), ("Bald", 0, 0, 0, 0)], [])
    [labels] = read_labels_table(tmp_path / "labels.csv")
    paths = voted_task.get_image_paths([1, 2])
    assert {(label.image_path.resolve(), label.is_positive) for label in labels.samples} == {
        (paths[1], True),
        (paths[2], False),
    }
    assert stat.S_IMODE((tmp_path / "labels.csv").stat().st_mode) == 0o600


def test_labeling_task_raises_when_database_belongs_to_another_directory(voted_task):
    with pytest.raises(DataError, match="belongs to the"):
        LabelingTask(voted_task.database.path, voted_task.directory / "Person 2")


@pytest.mark.parametrize("name", [b"photos/caf\xe9.jpg", b"caf\xe9/a.jpg"])
def test_labeling_task_names_the_image_when_its_path_is_not_utf_8(name, hopper_image, tmp_path):
    image_path = tmp_path / os.fsdecode(name)
    image_path.parent.mkdir()
    shutil.copy(hopper_image, image_path)
    with pytest.raises(DataError, match=r"caf.*: its path is not valid UTF-8"):
        LabelingTask(tmp_path / "labels.sqlite", image_path.parent)
    assert not (tmp_path / "labels.sqlite").exists()
