"""Choosing the reference people, and the scale of their similes."""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np
import safetensors.numpy
from PIL import Image

from traitface.alignment.crops import AlignedFace
from traitface.alignment.quality import FaceQualityMetadata, Pose, Quality
from traitface.fitting.references import (
    MAX_IMAGES_PER_PERSON,
    build_reference_people,
    compute_reference_means,
)
from traitface.training.data import TrainingContext
from traitface.training.face.dataset import Occluder
from traitface.training.recipes.default.held_out import HeldOutFaces
from traitface.traits.catalog import ATTRIBUTE_CATALOG
from traitface.traits.references import ReferencePeople, RegionReferences
from traitface.traits.region_scorer import RegionNetwork
from traitface.utils.arrays import BoolArray, l2_normalize
from traitface.utils.hashing import hash_image_path

REFERENCE_COUNT = 512

_MIN_IMAGES, _MAX_NAMED_IMAGES = 10, 30
_ANCESTRY_ATTRIBUTES = ("Asian", "Black", "Indian", "White")
_AGE_ATTRIBUTES = ("Youth", "Middle-Aged", "Senior")
_UNCLIPPED_FRACTION = 0.998
_MAX_SCALE_PAIRS = 8000


def select_reference_people(
    context: TrainingContext, packed_path: Path, is_usable: BoolArray
) -> dict[str, list[AlignedFace]]:
    """Return the named people, and then numbered people of CelebA up to `REFERENCE_COUNT`.

    The numbered ones are drawn in turn from each combination of model-labelled sex, age and ancestry.
    """
    named = {
        name: sorted(paths, key=hash_image_path)[:_MAX_NAMED_IMAGES]
        for name, paths in context.corpus.reference_people.items()
    }
    people = {name: faces for name, faces in context.face_cache.get_faces_by_identity(named).items() if faces}
    packed = safetensors.numpy.load_file(packed_path)
    rows_by_identity: dict[int, list[int]] = defaultdict(list)
    for row in np.flatnonzero(
        is_usable & packed["is_celeba"] & (packed["occluder"] == Occluder.NONE)
    ).tolist():
        rows_by_identity[packed["identity"][row]].append(row)
    strata: dict[tuple[bool, str, str], list[list[int]]] = defaultdict(list)
    for rows in sorted(rows_by_identity.values(), key=len, reverse=True):
        if len(rows) >= _MIN_IMAGES:
            scores = dict(zip(ATTRIBUTE_CATALOG, packed["attributes"][rows].mean(axis=0), strict=True))
            age, ancestry = (
                max(names, key=scores.__getitem__) for names in (_AGE_ATTRIBUTES, _ANCESTRY_ATTRIBUTES)
            )
            strata[scores["Male"] > 0, age, ancestry].append(rows)
    ends = packed["image_sizes"].cumsum(dtype=np.int64)

    def decode_face(row: int) -> AlignedFace:
        content = packed["image_bytes"][ends[row] - packed["image_sizes"][row] : ends[row]]
        pixels = np.asarray(Image.open(io.BytesIO(content.tobytes())).convert("RGB"))
        # Only the pixels and the yaw are read from here on.
        metadata = FaceQualityMetadata(Pose(float(packed["yaw"][row]), 0, 0, 0), Quality(0, None, 0, 0))
        return AlignedFace(pixels, np.empty((0, 2)), metadata)

    candidates = filter(None, chain.from_iterable(zip_longest(*strata.values())))
    for rows in islice(candidates, max(0, REFERENCE_COUNT - len(people))):
        people[f"reference {len(people) + 1}"] = [decode_face(row) for row in rows[:MAX_IMAGES_PER_PERSON]]
    return people


def build_references(
    network: RegionNetwork, faces: Mapping[str, Sequence[AlignedFace]], held_out: HeldOutFaces
) -> tuple[ReferencePeople, tuple[RegionReferences, ...]]:
    """Return the people's pictures, and each region's means and scale."""
    identities = held_out.get_column("identity")
    is_fitted = held_out.calibration_mask & np.isin(
        held_out.get_column("dataset"), ("celeba", "vggface2", "fiw")
    )
    rows = np.flatnonzero((identities[:-1] == identities[1:]) & is_fitted[:-1] & is_fitted[1:])
    rows = rows[:: len(rows) // _MAX_SCALE_PAIRS + 1]
    all_means = compute_reference_means(network, faces)
    variations, peaks = [], []
    for means, embeddings in zip(all_means, held_out.outputs.embeddings, strict=True):
        first, second = (
            embeddings[side] @ l2_normalize(means.astype(np.float32)).T for side in (rows, rows + 1)
        )
        variations.append(max(float(np.abs(first - second).mean()), 1e-6))
        peaks.append(float(np.quantile(first.max(axis=1), _UNCLIPPED_FRACTION)) / variations[-1])
    regions = zip((*network.rectangles, "face"), all_means, variations, strict=True)
    references = tuple(
        RegionReferences(region, means, 1 / (variation * max(*peaks, 1)))
        for region, means, variation in regions
    )
    return build_reference_people(faces), references
