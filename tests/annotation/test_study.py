import pytest

from traitface import DataError
from traitface.annotation import study as study_module
from traitface.annotation.database import ConflictError, Revision
from traitface.annotation.study import Study


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.sqlite"


def list_answers(study):
    return [(judgment.is_same, judgment.confidence) for judgment in study.list_judgments()]


def test_get_next_trial_returns_the_open_trial_after_a_restart(pairs, path):
    trial = Study(path, pairs).get_next_trial("Ann")
    assert Study(path, pairs).get_next_trial(" ann") == trial


def test_get_next_trial_reserves_each_pair_and_condition_once_in_random_order(pairs, path):
    study = Study(path, [*pairs, pairs[0]._replace(a=pairs[0].b, b=pairs[0].a)], required_judgments=1)
    trials = [study.get_next_trial(f"participant {number}") for number in range(19)]
    assert trials.pop() is None
    cells = [(frozenset(trial.image_paths), trial.mask) for trial in trials]
    assert len(set(cells)) == 18
    assert [images for images, _ in cells[::3]] != [frozenset(pair[:2]) for pair in pairs]


def test_get_next_trial_reassigns_a_trial_when_its_reservation_expires(pairs, path, monkeypatch):
    study = Study(path, pairs[:1], required_judgments=1)
    assert [bool(study.get_next_trial(participant)) for participant in "ABCD"] == [True, True, True, False]
    monkeypatch.setattr(study_module, "RESERVATION_SECONDS", -1)
    assert study.get_next_trial("D") is not None


def test_record_answer_overwrites_when_revision_replaces_the_saved_one(pairs, path):
    study = Study(path, pairs)
    token = study.get_next_trial("Ann").token
    study.record_answer(token, True, 4, Revision("first"))
    study.record_answer(token, False, 1, Revision("second", ["first"]))
    assert list_answers(study) == [(False, 1)]


def test_record_answer_raises_only_when_a_stale_answer_differs(pairs, path):
    study = Study(path, pairs)
    token = study.get_next_trial("Ann").token
    study.record_answer(token, True, 4)
    study.record_answer(token, True, 4)
    with pytest.raises(ConflictError):
        study.record_answer(token, True, 1)
    assert list_answers(study) == [(True, 4)]


def test_study_accepts_appended_pairs_but_raises_when_stored_pairs_change(pairs, path):
    Study(path, pairs[:5])
    assert Study(path, pairs).pairs == pairs
    with pytest.raises(DataError, match="other pairs"):
        Study(path, pairs[1:])
