"""Reference people for similes: each one's mean embeddings and mean picture."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from traitface.alignment.crops import AlignedFace
from traitface.traits.references import ReferencePeople
from traitface.traits.region_scorer import RegionNetwork, RegionScorer
from traitface.utils.arrays import FloatArray, Int8Array
from traitface.utils.parallel import map_in_threads
from traitface.utils.progress import track_progress

MAX_IMAGES_PER_PERSON = 20

_MIN_PICTURE_IMAGES = 10
_PICTURE_MAX_YAW = 15
_WEBP_QUALITY = 65


def compute_reference_means(
    network: RegionNetwork, faces: Mapping[str, Sequence[AlignedFace]]
) -> list[Int8Array]:
    """Return the directions of the people's means in each region and the face, shape (len(faces), D)."""

    def average_embeddings(person_faces: Sequence[AlignedFace]) -> list[FloatArray]:
        embeddings = network.embed(person_faces[:MAX_IMAGES_PER_PERSON]).embeddings
        means = [region.mean(axis=0) for region in embeddings]
        return [np.rint(127 * mean / max(np.abs(mean).max(), 1e-9)) for mean in means]

    means = track_progress(map_in_threads(average_embeddings, faces.values()), "Averaging people", len(faces))
    return [np.array(region, np.int8) for region in zip(*means, strict=True)]


def build_reference_people(faces: Mapping[str, Sequence[AlignedFace]]) -> ReferencePeople:
    """Average each person's most frontal crops into a picture."""
    pictures = []
    for person_faces in faces.values():
        ordered = sorted(person_faces, key=lambda face: abs(face.metadata.pose.yaw))
        frontal_count = sum(abs(face.metadata.pose.yaw) < _PICTURE_MAX_YAW for face in ordered)
        crops = [face.pixels for face in ordered[: max(frontal_count, _MIN_PICTURE_IMAGES)]]
        file = io.BytesIO()
        Image.fromarray(np.mean(crops, axis=0).round().astype(np.uint8)).save(
            file, "WEBP", quality=_WEBP_QUALITY
        )
        pictures.append(file.getvalue())
    sizes = np.array([len(picture) for picture in pictures], np.int32)
    return ReferencePeople(tuple(faces), np.frombuffer(b"".join(pictures), np.uint8), sizes)


def add_reference_people(scorer: RegionScorer, faces: Mapping[str, Sequence[AlignedFace]]) -> RegionScorer:
    """Return `scorer` with similes for more people. The existing similes keep their values."""
    old, new = scorer.people, build_reference_people(faces)
    people = ReferencePeople(
        old.names + new.names,
        np.concatenate([old.picture_bytes, new.picture_bytes]),
        np.concatenate([old.picture_sizes, new.picture_sizes]),
    )
    references = tuple(
        replace(region, means=np.vstack([region.means, means]))
        for region, means in zip(
            scorer.references, compute_reference_means(scorer.network, faces), strict=True
        )
    )
    return replace(scorer, people=people, references=references)
