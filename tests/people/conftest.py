import shutil

import pytest

import traitface


@pytest.fixture(scope="session")
def archive_template(images_by_identity, tmp_path_factory):
    """Directories `a`, `b` and `c` with six photographs of one person each, and their clustered index."""
    root = tmp_path_factory.mktemp("people")
    for name, paths in zip("abc", images_by_identity.values(), strict=False):
        (root / "photos" / name).mkdir(parents=True)
        for number, path in enumerate(paths[:6]):
            shutil.copy(path, root / "photos" / name / f"{number}.pgm")
    traitface.build_index(root / "photos", root / "index")
    traitface.open_people(root / "index").cluster()
    return root


@pytest.fixture
def archive_directory(archive_template, tmp_path):
    """A writable copy of `archive_template`, with the subdirectories `photos` and `index`."""
    shutil.copytree(archive_template / "index", tmp_path / "index")
    (archive_template / "photos").rename(tmp_path / "photos")  # the index follows only a moved directory
    try:
        traitface.build_index(tmp_path / "photos", tmp_path / "index")
    finally:
        shutil.copytree(tmp_path / "photos", archive_template / "photos")
    return tmp_path


@pytest.fixture
def people(archive_directory):
    """The archive's people, with the person of directory `a` named Ann."""
    people = traitface.open_people(archive_directory / "index")
    people.set_name(find_person_id(people, "a/0.pgm"), "Ann")
    return people


def find_person_id(people, photo):
    face_id = people.find_face(photo).id
    return next(
        (
            person.id
            for person, faces in people.iter_people_with_faces()
            if face_id in {face.id for face in faces}
        ),
        None,
    )


def read_state(index):
    """Return each person's name and sorted (face ID, confirmed) pairs, by person ID."""
    return {
        person.id: (person.name, sorted((face.id, face.confirmed) for face in faces))
        for person, faces in traitface.open_people(index).iter_people_with_faces()
    }
