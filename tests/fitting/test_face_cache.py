import tempfile

import numpy as np

from traitface.alignment.crops import detect_and_align
from traitface.fitting import face_cache
from traitface.fitting.face_cache import FaceCache, load_faces
from traitface.imaging.io import read_image


def test_get_faces_detects_nothing_again_when_cache_is_reopened(
    detector, hopper_image, no_face_image, tmp_path, monkeypatch
):
    paths = [no_face_image, hopper_image]
    expected = FaceCache(detector, tmp_path).get_faces(paths)[hopper_image]
    monkeypatch.delattr(face_cache, "detect_and_align")
    (face,) = FaceCache(detector, tmp_path).get_faces(paths).values()
    assert np.array_equal(face.pixels, expected.pixels) and face.metadata == expected.metadata


def test_load_faces_leaves_no_file_to_delete_while_faces_are_mapped(
    detector, hopper_image, no_face_image, tmp_path, monkeypatch
):
    """Windows refuses to delete a mapped file, so clean-up must not depend on that."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    faces = load_faces([no_face_image, hopper_image, hopper_image], detector)
    assert list(faces) == [hopper_image] and not any(tmp_path.iterdir())
    assert np.array_equal(
        faces[hopper_image].pixels, detect_and_align(read_image(hopper_image), detector).pixels
    )
