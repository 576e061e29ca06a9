"""The held-out faces, clean and damaged, on which everything after the network is fitted and measured."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from traitface.alignment.crops import AlignedFace, detect_and_align
from traitface.datasets.directories import list_images
from traitface.datasets.fairface import read_fairface
from traitface.detection.types import Detector
from traitface.fitting.splits import is_held_out
from traitface.imaging.io import read_image
from traitface.training.data import TrainingContext
from traitface.training.face import corruptions, occlusions
from traitface.training.face.images import ParameterSampler
from traitface.training.transforms import apply_random_corruption, is_high_resolution, rescale_image
from traitface.traits.region_scorer import FaceEmbeddings, RegionNetwork
from traitface.utils.arrays import BoolArray, RgbImage, StrArray
from traitface.utils.hashing import hash_image_path, hash_text
from traitface.utils.parallel import map_in_threads
from traitface.utils.progress import track_progress

DAMAGED = "damaged"
"""The data set name of damaged copies."""
DAMAGE_VARIANTS = 6
"""How many sets of random parameters each kind of damage is applied with."""

_PEOPLE_PER_VARIANT = 40
_MAX_VGGFACE2_IMAGES = 40
_MAX_QUANTIZATION_FACES = 512


class HeldOutSample(NamedTuple):
    """A face of a person whom the network was not trained on.

    Attributes:
        dataset: The data set, or `DAMAGED`.
        group: The labeled ancestry group, the directory in ROF, or the kind of damage; may be empty.
        subgroup: The labeled age band, or the variant of the damage; may be empty.
    """

    face: AlignedFace
    path: Path
    identity: str
    dataset: str
    group: str = ""
    subgroup: str = ""

    @property
    def is_for_calibration(self) -> bool:
        """Half of the people calibrate, and the others are kept for measuring. A family stays together."""
        return hash_text(self.identity.partition("/")[0] if self.dataset == "fiw" else self.identity) % 2 == 0


@dataclass(frozen=True, eq=False)
class HeldOutFaces:
    """Samples, and the network's results for them in the same order."""

    samples: Sequence[HeldOutSample]
    outputs: FaceEmbeddings

    @property
    def calibration_mask(self) -> BoolArray:
        return np.array([sample.is_for_calibration for sample in self.samples])

    def get_column(self, name: str) -> StrArray:
        return np.array([getattr(sample, name) for sample in self.samples])


def load_held_out_samples(context: TrainingContext) -> list[HeldOutSample]:
    """Return the undamaged held-out faces of every data set that has identity or group labels."""
    corpus = context.corpus
    entries: list[tuple[Path, str, str, str, str]] = []
    identified = {
        "celeba": corpus.celeba_identities,
        "rof": corpus.rof_identities,
        "fiw": corpus.fiw_identities,
    }
    for dataset, identities in identified.items():
        for name, paths in identities.items():
            if is_held_out(name.partition("/")[0]) and name not in corpus.reference_people:
                entries += [
                    (path, name, dataset, path.parts[-3] if dataset == "rof" else "", "") for path in paths
                ]
    for name, paths in corpus.vggface2_identities.items():
        entries += [
            (path, name, "vggface2", "", "")
            for path in sorted(paths, key=hash_image_path)[:_MAX_VGGFACE2_IMAGES]
        ]
    for split in ("train", "val"):
        fairface = read_fairface(corpus.root / "fairface", split)
        for path, race, age in zip(
            fairface.image_paths, fairface.race.tolist(), fairface.age.tolist(), strict=True
        ):
            if split == "val" or is_held_out(corpus.get_identity(path)):
                entries.append((path, corpus.get_identity(path), "fairface", race, age))
    for path in list_images(corpus.root / "utkface"):
        age, _, race, *_ = path.name.split("_")
        if is_held_out(corpus.get_identity(path)) and int(age) < 10:
            entries.append(
                (path, corpus.get_identity(path), "utkface", race, "0-3" if int(age) < 4 else "4-9")
            )
    faces = context.face_cache.get_faces(entry[0] for entry in entries)
    return [HeldOutSample(faces[entry[0]], *entry) for entry in entries if entry[0] in faces]


def describe_held_out_faces(
    network: RegionNetwork, samples: Sequence[HeldOutSample], context: TrainingContext
) -> HeldOutFaces:
    """Add damaged copies of calibration faces to `samples`, and run the network on all."""
    samples = [*samples, *_generate_damaged_samples(samples, context.detector)]
    batches = list(batched((sample.face for sample in samples), 32, strict=False))
    parts = list(
        track_progress(map_in_threads(network.embed, batches), "Describing held-out faces", len(batches))
    )
    embeddings, *others = zip(*parts, strict=True)
    regions = [np.vstack(region) for region in zip(*embeddings, strict=True)]
    return HeldOutFaces(samples, FaceEmbeddings(regions, *map(np.vstack, others)))


def sample_quantization_faces(people: Mapping[str, Sequence[AlignedFace]]) -> list[AlignedFace]:
    """Return faces that span the activations' ranges: one in four is corrupted."""
    faces = random.Random(0).choices(
        list(chain(*people.values())), k=min(_MAX_QUANTIZATION_FACES, 4 * len(people))
    )
    return [
        face if index % 4 else apply_random_corruption(face, random.Random(index))
        for index, face in enumerate(faces)
    ]


def _overlay(
    images: Tensor, sampler: ParameterSampler, *draws: Callable[[ParameterSampler], occlusions.Overlay]
) -> Tensor:
    for draw in draws:
        color, alpha = draw(sampler)
        images = images + alpha * (color - images)
    return images


_CROP_DAMAGE: dict[str, corruptions.Corruption] = {
    **{
        corruption.__name__: corruption
        for corruption in (*corruptions.PIXEL_CORRUPTIONS, corruptions.deform, corruptions.distort_radially)
    },
    "blur": lambda images, _: corruptions.reduce_resolution(images, 0.09, 0.3),
    "mask": lambda *inputs: _overlay(*inputs, occlusions.draw_face_mask),
    "sunglasses": lambda *inputs: _overlay(*inputs, occlusions.draw_sunglasses),
    "mask and sunglasses": lambda *inputs: _overlay(
        *inputs, occlusions.draw_face_mask, occlusions.draw_sunglasses
    ),
    "stickers": lambda *inputs: _overlay(*inputs, occlusions.draw_stickers),
    "face part": lambda images, sampler: _overlay(
        images, sampler, partial(occlusions.draw_face_part, donors=images[:1])
    ),
    "patch": lambda images, sampler: _overlay(
        images, sampler, partial(occlusions.draw_patch, donors=images[:1])
    ),
}


def _cut(pixels: RgbImage, variant: int) -> RgbImage:
    """Cut the face by the frame: at the eyes, at the nose, or through its middle."""
    rows, columns = (
        ((72, 152), (80, 152), (0, 100), (0, 112), (0, 152), (0, 152))[variant],
        (0, (128, 66, 76)[max(variant - 3, 0)]),
    )
    return pixels[slice(*rows), slice(*columns)].copy()


def _squeeze(pixels: RgbImage, variant: int) -> RgbImage:
    return cv2.resize(pixels, None, fx=(0.5, 0.56, 0.67, 0.75, 1.4, 1.8)[variant], fy=1)


# These change the picture's size, so the detector and the frame decide what the network sees.
_FRAME_DAMAGE: dict[str, Callable[[RgbImage, int], RgbImage]] = {
    "cut": _cut,
    "squeeze": _squeeze,
    "shrink": lambda pixels, variant: rescale_image(pixels, 0.22 + 0.03 * variant),
}


def _generate_damaged_samples(
    samples: Sequence[HeldOutSample], detector: Detector
) -> Iterator[HeldOutSample]:
    """Damage two photographs each of many people identically, and detect their faces again."""
    by_identity: dict[str, list[HeldOutSample]] = defaultdict(list)
    for sample in samples:
        if (
            sample.dataset in ("celeba", "vggface2")
            and sample.is_for_calibration
            and is_high_resolution(sample.face)
        ):
            by_identity[sample.identity].append(sample)
    people = [person for person in by_identity.values() if len(person) > 1]
    variants = [
        (kind, variant) for kind in (*_CROP_DAMAGE, *_FRAME_DAMAGE) for variant in range(DAMAGE_VARIANTS)
    ]
    for seed, (kind, variant) in enumerate(track_progress(variants, "Damaging faces")):
        random.seed(seed)
        torch.manual_seed(seed)
        chosen = random.sample(people, min(_PEOPLE_PER_VARIANT, len(people)))
        originals = [sample for person in chosen for sample in random.sample(person, 2)]
        crops = [sample.face.pixels for sample in originals]
        if kind in _FRAME_DAMAGE:
            crops = [_FRAME_DAMAGE[kind](crop, variant) for crop in crops]
        else:
            images = torch.tensor(np.array(crops)).permute(0, 3, 1, 2).float()
            images = _CROP_DAMAGE[kind](images, ParameterSampler(1, images.device)).clamp(0, 255)
            crops = list(images.byte().permute(0, 2, 3, 1).contiguous().numpy())
        faces = map_in_threads(lambda crop: detect_and_align(read_image(crop), detector), crops)
        for sample, face in zip(originals, faces, strict=True):
            if face:
                yield sample._replace(face=face, dataset=DAMAGED, group=kind, subgroup=str(variant))
