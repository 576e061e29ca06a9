"""Aligning the training corpus and packing it into one file."""

import io
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from PIL import Image

from traitface.alignment.crops import AlignedFace, detect_and_align
from traitface.datasets.directories import list_images, list_images_by_identity
from traitface.datasets.pins import read_pins
from traitface.detection.landmarks import FLIPPED_LANDMARK_INDICES
from traitface.errors import PhotoError
from traitface.fitting.splits import is_held_out
from traitface.imaging.io import read_image
from traitface.model.model import Model
from traitface.training.data import Corpus
from traitface.training.face.dataset import Occluder, Role
from traitface.training.profiles import PROFILE_YAWS, compute_source_grid, has_moderate_yaw, project_landmarks
from traitface.traits.catalog import ATTRIBUTE_CATALOG
from traitface.traits.types import OCCLUSION_TRAIT
from traitface.utils.filesystem import replace_file_atomically
from traitface.utils.hashing import compute_checksum, hash_image_path
from traitface.utils.parallel import map_in_threads
from traitface.utils.progress import track_progress

_MIN_FACE_HEIGHT, _MIN_SHARPNESS = 48, 0.3
_WEBP_QUALITY = 76
_SOURCE_YAWS = range(21, 58, 3)
_MAX_ATTRIBUTE_SCORE = 0.9993
# Augmentation changes these attributes, so only unaugmented samples teach them.
_UNSTABLE_ATTRIBUTES = frozenset(
    "Blurry,Color Photo,Environment,Eyeglasses,Flash Lighting,Harsh Lighting,No Eyewear,Pale Skin,"
    "Posed Photo,Rosy Cheeks,Shiny Skin,Soft Lighting,Sunglasses".split(",")
)
_COLUMN_DTYPES = {
    "image_sizes": "i4",
    "identity": "i4",
    "role": "i1",
    "is_celeba": "?",
    "yaw": "f2",
    "yaw_bin": "i1",
    "head_transform": "f4",
    "attributes": "f2",
    "occluder": "i1",
    "weight": "f2",
}


class Source(NamedTuple):
    """A data set's part in training.

    Attributes:
        identities: Image paths by person. An unidentified image is a person of its own.
        held_out_role: The role of held-out people, or None to leave them out of the file.
        held_out: Which people are held out: "none", "all", or "fifth" for those of `is_held_out`.
        max_held_out_images: The most images of one held-out person.
        has_attributes: Whether the attribute teacher labels these faces.
        weight: Multiplies the sampling probability.
    """

    name: str
    identities: Mapping[str, Sequence[Path]]
    held_out_role: Role | None = None
    held_out: str = "fifth"
    max_held_out_images: int = 1000
    has_attributes: bool = False
    weight: float = 1


def list_sources(corpus: Corpus, test_directories: Sequence[Path]) -> list[Source]:
    """Return the corpus's data sets, every subdirectory of its `masked` and `extra`, and the test sets."""

    def list_unidentified(directory: str | Path) -> dict[str, list[Path]]:
        return {"/".join(path.parts[-2:]): [path] for path in list_images(corpus.root / directory)}

    def limit_images(identities: Mapping[str, list[Path]], count: int) -> dict[str, list[Path]]:
        return {name: sorted(paths, key=hash_image_path)[:count] for name, paths in identities.items()}

    masked, extra = (sorted((corpus.root / name).glob("*/")) for name in ("masked", "extra"))
    return [
        Source("rof", corpus.rof_identities, Role.OCCLUDED, has_attributes=True),
        Source("vggface2", limit_images(corpus.vggface2_identities, 40), Role.VGGFACE2, "all", 30),
        *(
            Source(f"test {path.name}", limit_images(list_images_by_identity(path), 2), Role.TEST, "all")
            for path in test_directories
        ),
        *(Source(f"masked/{path.name}", list_unidentified(path), has_attributes=True) for path in masked),
        Source("london", corpus.london_identities),
        Source("utkface", list_unidentified("utkface"), Role.UNIDENTIFIED, has_attributes=True),
        Source("pins", limit_images(read_pins(corpus.root / "pins"), 40), held_out="none"),
        Source("celeba", corpus.celeba_identities, Role.CELEBA, "fifth", 4, True, 0.75),
        Source("fiw/train", corpus.fiw_identities, Role.FAMILIES, max_held_out_images=3),
        Source("fairface/train", list_unidentified("fairface/train"), has_attributes=True),
        Source("cew", list_unidentified("cew"), has_attributes=True, weight=0.5),
        *(Source(name, list_unidentified(name), held_out="none") for name in ("aaf", "fiw/test", "wiki")),
        *(Source(f"extra/{path.name}", list_unidentified(path), weight=0.7) for path in extra),
    ]


def pack_faces(sources: Sequence[Source], root: Path, attribute_teacher: Model, path: Path) -> None:
    """Write the aligned faces as WebP, with their labels, to the safetensors file `path`.

    A JSON file beside it gets each source's number of training faces and a hash of their paths from `root`.
    """
    columns: dict[str, list[Any]] = defaultdict(list)
    images, summary = [], {}
    identity_ids: dict[str, int] = {}
    for source in sources:
        samples = list(_list_samples(source))
        batches = map_in_threads(
            partial(_encode_faces, source, attribute_teacher), batched(samples, 32, strict=False)
        )
        rows = [
            row
            for batch in track_progress(batches, f"Packing {source.name}", len(samples) // 32)
            for row in batch
        ]
        counts = Counter(row["identity"] for row in rows)
        for row in rows:
            images.append(row["image"])
            row["weight"] *= source.weight * min(1, (12 / counts[row["identity"]]) ** 0.5)
            # Pins and ROF share people, but a test set's names mean nothing to the others.
            key = f"{source.name} {row['identity']}" if row["role"] == Role.TEST else row["identity"]
            row["identity"] = identity_ids.setdefault(key, len(identity_ids))
            for name in _COLUMN_DTYPES:
                columns[name].append(row[name])
        if paths := sorted(row["path"].relative_to(root).as_posix() for row in rows if not row["role"]):
            summary[source.name] = {
                "faces": len(paths),
                "sha256": compute_checksum("\n".join(paths).encode()),
            }
    arrays = {name: np.array(columns[name], dtype) for name, dtype in _COLUMN_DTYPES.items()}
    arrays["image_bytes"] = np.frombuffer(b"".join(images), np.uint8)
    arrays["is_stable_attribute"] = np.array([name not in _UNSTABLE_ATTRIBUTES for name in ATTRIBUTE_CATALOG])
    grids = [[compute_source_grid(start, end) for end in PROFILE_YAWS] for start in _SOURCE_YAWS]
    arrays["profile_grids"] = np.array(grids, np.float16)
    replace_file_atomically(path.with_suffix(".json"), json.dumps(summary).encode())
    replace_file_atomically(path, safetensors.numpy.save(arrays))


def _list_samples(source: Source) -> Iterator[tuple[str, Path, Role]]:
    for identity, paths in source.identities.items():
        # A family is held out as a whole.
        key = identity.partition("/")[0] if source.held_out_role == Role.FAMILIES else identity
        ordered = sorted(paths, key=hash_image_path)
        if source.held_out == "none" or (source.held_out == "fifth" and not is_held_out(key)):
            yield from ((identity, path, Role.TRAINING) for path in ordered)
        elif source.held_out_role is not None:
            yield from (
                (identity, path, source.held_out_role) for path in ordered[: source.max_held_out_images]
            )


def _encode_faces(
    source: Source, teacher: Model, samples: Sequence[tuple[str, Path, Role]]
) -> list[dict[str, Any]]:
    rows = []
    for identity, path, role in samples:
        try:
            face = detect_and_align(read_image(path), teacher.detector)
        except PhotoError:
            continue
        if face and (role != Role.TRAINING or _is_detailed(face)):
            scores = {}
            if source.has_attributes and role == Role.TRAINING:
                vector = next(teacher.compute_trait_vectors([face]))
                names = (*ATTRIBUTE_CATALOG, OCCLUSION_TRAIT)
                scores = {name: float(vector.scores[teacher.trait_indices[name]]) for name in names}
            labels = {"identity": identity, "path": path, "role": role, "is_celeba": source.name == "celeba"}
            rows.append(labels | _describe_face(face, scores, _label_occluder(path, role, scores)))
    return rows


def _is_detailed(face: AlignedFace) -> bool:
    quality = face.metadata.quality
    return quality.face_height >= _MIN_FACE_HEIGHT and quality.sharpness >= _MIN_SHARPNESS


def _label_occluder(path: Path, role: Role, scores: Mapping[str, float]) -> Occluder:
    """Combine the directory that an image is filed in with the attribute teacher's scores."""
    is_masked, has_sunglasses = "masked" in path.parts[-4:], "sunglasses" in path.parts[-4:]
    if scores.get(OCCLUSION_TRAIT, -1) > 0.3:
        if is_masked == (scores["Sunglasses"] > 0.5):
            return Occluder.UNKNOWN
    elif not is_masked and not has_sunglasses:
        return Occluder.NONE
    elif role == Role.TRAINING:
        return Occluder.UNKNOWN
    return Occluder.MASK if is_masked else Occluder.SUNGLASSES


def _describe_face(face: AlignedFace, scores: Mapping[str, float], occluder: Occluder) -> dict[str, Any]:
    image, yaw = io.BytesIO(), face.metadata.pose.yaw
    Image.fromarray(face.pixels).save(image, "WEBP", quality=_WEBP_QUALITY, method=1)
    yaw_bin = int(np.abs(np.subtract(_SOURCE_YAWS, abs(yaw))).argmin())
    landmarks = face.landmarks if yaw > 0 else face.landmarks[FLIPPED_LANDMARK_INDICES]
    head_landmarks = np.c_[project_landmarks(_SOURCE_YAWS[yaw_bin]), np.ones(5)]
    attributes = np.clip(
        [scores.get(name, np.nan) for name in ATTRIBUTE_CATALOG], -_MAX_ATTRIBUTE_SCORE, _MAX_ATTRIBUTE_SCORE
    )
    weight = 0.6 if face.metadata.quality.face_height < 60 else 1
    weight *= 1.5 if max(scores.get("Baby", -1), scores.get("Child", -1)) > 0.5 else 1
    return {
        "image": image.getvalue(),
        "image_sizes": image.tell(),
        "yaw": yaw,
        "yaw_bin": yaw_bin if has_moderate_yaw(face) else -1,
        "head_transform": np.linalg.lstsq(head_landmarks, landmarks)[0],
        "attributes": np.arctanh(attributes),
        "occluder": occluder,
        "weight": weight * (3 if occluder == Occluder.MASK else 1),
    }
