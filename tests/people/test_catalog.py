import json
import random
import shutil

import pytest
from PIL import Image

import traitface
from tests.people.conftest import find_person_id, read_state
from traitface import ModelError, SettingError


def test_cluster_groups_faces_by_identity(people):
    directories = [{face.path.parent.name for face in faces} for _, faces in people.iter_people_with_faces()]
    assert all(len(names) == 1 for names in directories)
    assert set().union(*directories[:3]) == set("abc")
    assert sum(person.face_count for person in people.list_people()[:3]) >= 15


def test_build_index_assigns_new_faces_to_existing_people(people, archive_directory, images_by_identity):
    before, identities = read_state(people.path), list(images_by_identity.values())
    shutil.copy(identities[0][6], archive_directory / "photos/known.pgm")
    shutil.copy(identities[5][0], archive_directory / "photos/stranger.pgm")
    traitface.build_index(archive_directory / "photos", people.path)
    people, after = traitface.open_people(people.path), read_state(people.path)
    assert find_person_id(people, "known.pgm") == people.get_person("ann").id
    assert find_person_id(people, "stranger.pgm") > max(before)
    assert all(set(faces) <= set(after[person][1]) for person, (_, faces) in before.items())
    people.cluster(rebuild=True)
    assert read_state(people.path) == after


def test_build_index_separates_two_faces_of_one_photograph(people, archive_directory):
    canvas = Image.new("L", (300, 150), 90)
    for left in (20, 180):
        canvas.paste(Image.open(archive_directory / "photos/a/0.pgm"), (left, 20))
    canvas.save(archive_directory / "photos/twins.png")
    traitface.build_index(archive_directory / "photos", people.path)
    people = traitface.open_people(people.path)
    (assigned,) = [face.number for face in people.list_faces("Ann") if face.path.name == "twins.png"]
    people.assign("Ann", [people.find_face("twins.png", 3 - assigned).id])
    assert [face.number for face in people.list_faces("Ann") if face.path.name == "twins.png"] == [
        3 - assigned
    ]
    with pytest.raises(SettingError, match="face numbers 1, 2"):
        people.find_face("twins.png")


def test_unassign_persists_after_clustering_merging_and_searching(people):
    face = people.find_face("a/0.pgm")
    people.unassign("Ann", [face.id])
    people.cluster(rebuild=True)
    assert (new_id := find_person_id(people, "a/0.pgm")) != people.get_person("Ann").id
    assert people.merge(new_id, "Ann").name == "Ann"
    assert face.id not in {face.id for face in people.list_faces("Ann")}
    hits = people.search("Ann", top=3)
    assert [hit.path.parent.name for hit in hits] == ["a"] * 3
    assert face.path not in {hit.path for hit in people.search("Ann", top=None)}


def test_list_faces_returns_least_similar_faces_first(people):
    stranger = people.find_face("b/0.pgm")
    people.unassign(find_person_id(people, "b/0.pgm"), [stranger.id])
    people.cluster()
    people.merge("Ann", find_person_id(people, "b/0.pgm"))
    assert people.list_faces("Ann", doubtful_first=True, limit=1)[0].id == stranger.id
    people.assign("Ann", [stranger.id])
    assert people.list_faces("Ann", doubtful_first=True)[-1].id == stranger.id


@pytest.mark.parametrize("seed", range(3))
def test_undo_restores_each_earlier_state(people, seed):
    generator, states = random.Random(seed), []
    for step in range(12):
        states.append(read_state(people.path))
        first, second = generator.sample(
            [person.id for person in people.list_people() if person.face_count] * 2, 2
        )
        face_id, action = generator.choice(people.list_faces(first)).id, generator.randrange(5)
        if action == 0 and first != second:
            people.merge(first, second)
        elif action == 1:
            people.set_name(first, f"Name {step}")
        elif action == 2:
            people.unassign(first, [face_id])
        else:
            people.assign(generator.choice([second, f"New {step}", None]), [face_id])
    for state in reversed(states):
        people.undo()
        assert read_state(people.path) == state
    assert people.undo().endswith("Ann")
    with pytest.raises(SettingError, match="no change to undo"):
        people.undo()


@pytest.mark.parametrize("name", ["ANN", "12", " ", "a\x1b[2J", "x" * 61])
def test_set_name_changes_nothing_when_name_is_invalid(people, name):
    before = read_state(people.path)
    with pytest.raises(SettingError):
        people.set_name(find_person_id(people, "b/0.pgm"), name)
    assert read_state(people.path) == before


def test_svm_verifier_is_refused_for_clustering_but_allows_names(people, archive_directory):
    traitface.build_index(archive_directory / "photos", people.path, model="paper")
    people = traitface.open_people(people.path)
    with pytest.raises(ModelError, match="--model default"):
        people.cluster()
    assert len(people.list_faces("Ann", doubtful_first=True)) == people.get_person("Ann").face_count > 0
    assert people.search("Ann", top=1)[0].path.parent.name == "a"


def test_people_commands_list_and_edit_people(run_cli, people, archive_directory):
    def run_json(command, *arguments):
        result = run_cli("people", command, people.path, *arguments, "--json")
        assert result.exit_code == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    photo, other = archive_directory / "photos/b/0.pgm", find_person_id(people, "c/0.pgm")
    assert run_json("cluster")[0]["faces"] == 18
    assert {"path", "number", "box"} <= run_json("list")[0]["faces"][0].keys()
    assert run_json("name", other, "[b]Zoë")[0]["name"] == "[b]Zoë"
    assert "[b]Zoë" in run_cli("people", "list", people.path).stdout
    assert str(photo) in [face["path"] for face in run_json("assign", "ann", photo)[0]["faces"]]
    assert str(photo) not in [face["path"] for face in run_json("unassign", "Ann", photo)[0]["faces"]]
    assert run_json("merge", "Ann", other)[0]["name"] == "Ann"
    assert run_json("undo") == [{"undone": "merge [b]Zoë into Ann"}]
    hit = json.loads(run_cli("search", people.path, "--person", "Ann", "--top", 1, "--json").stdout)
    assert hit["verdict"] == "same" and "/a/" in hit["path"].replace("\\", "/")
    assert run_json("forget", "Ann")[0]["erased_faces"] > 0
    result = run_cli("search", people.path, "--person", "Ann")
    assert result.exit_code == 2 and "no person has the ID or name Ann" in result.stderr
