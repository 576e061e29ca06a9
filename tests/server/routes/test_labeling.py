import pytest

from tests.server.helpers import open_test_client
from traitface.annotation.labeling import LabelingTask
from traitface.server.routes.labeling import create_labeling_router

REQUEST = {"labeller": "Ann", "attribute": "Bald"}


@pytest.fixture
def task(images_by_identity, tmp_path):
    task = LabelingTask(tmp_path / "labels.sqlite", images_by_identity["Person 1"][0].parent)
    task.record_answers("Ann", task.add_attribute("Bald"), {1: True, 2: None})
    return task


@pytest.fixture
def client(task, detector):
    with open_test_client(create_labeling_router(task, detector)) as client:
        yield client


def test_get_grid_returns_saved_answers_to_their_labeler_only(client):
    faces = client.post("/api/grid", json={**REQUEST, "screen": 1}).json()["faces"]
    assert [(face["id"], face["present"]) for face in faces] == [(1, True), (2, None)]
    faces = client.post("/api/grid", json={**REQUEST, "labeller": "Bo", "photos": [1, 2]}).json()["faces"]
    assert [set(face) for face in faces] == [{"id", "picture"}] * 2


@pytest.mark.parametrize(
    ("route", "fields"),
    [
        ("labels", {"answers": {1: False}}),
        ("labels", {"answers": {3: False}, "instance": "another database"}),
        ("grid", {"photos": [1], "instance": "another database"}),
        ("remove", {"instance": "another database"}),
    ],
)
def test_routes_return_conflict_when_the_client_is_stale(client, task, route, fields):
    response = client.post(f"/api/{route}", json={**REQUEST, **fields})
    assert (response.status_code, response.json()["code"]) == (409, "conflict")
    assert task.get_progress() == [("Bald", 0, 0, 1, 0)]
