"""Assembling labels for all 65 attributes from the corpus."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from traitface.alignment.crops import AlignedFace
from traitface.alignment.regions import PAPER_REGIONS
from traitface.datasets.directories import list_images
from traitface.datasets.labels import AttributeLabel, AttributeLabelSet
from traitface.datasets.rof import read_rof
from traitface.fitting.splits import is_thumbnail
from traitface.training.data import Corpus, TrainingContext
from traitface.training.pseudo_labels.siglip import SIGLIP_CACHE_FILE, SiglipEncoder
from traitface.training.pseudo_labels.voting import compute_pseudo_labels
from traitface.traits.catalog import ATTRIBUTE_CATALOG
from traitface.utils.arrays import BoolArray
from traitface.utils.hashing import hash_image_path

INNER_REGIONS = tuple(name for name in PAPER_REGIONS if name not in ("hair", "forehead", "jaw"))

_CELEBA_NAMES = {
    "Eye Width": "Narrow_Eyes",
    "Eyebrow Shape": "Arched_Eyebrows",
    "Eyebrow Thickness": "Bushy_Eyebrows",
    "Nose Shape": "Pointy_Nose",
    "Nose Size": "Big_Nose",
}
_CELEBA_OPPOSITES = {"Mouth Closed": "Mouth_Slightly_Open", "No Eyewear": "Eyeglasses"}
_AGE_GROUPS = {
    "Baby": ("0-2",),
    "Child": ("3-9",),
    "Youth": ("10-19", "20-29"),
    "Middle-Aged": ("40-49", "50-59"),
    "Senior": ("60-69", "more than 70"),
}
_RACE_GROUPS = {
    "Asian": ("East Asian", "Southeast Asian"),
    "Black": ("Black",),
    "Indian": ("Indian",),
    "White": ("White",),
}

_MIN_IMAGE_SIDE = 100


def build_corpus_labels(context: TrainingContext) -> tuple[list[AttributeLabelSet], dict[Path, AlignedFace]]:
    """Return each attribute's label set, in catalog order, and the aligned faces of the labeled images."""
    corpus = context.corpus
    pseudo_label_sets = list(_build_pseudo_labels(context))
    paths = (
        sample.image_path
        for labels in pseudo_label_sets
        for sample in (*labels.samples, *(labels.weak_labels or ()))
    )
    faces = context.face_cache.get_faces([*corpus.celeba.image_paths, *corpus.fairface.image_paths, *paths])
    by_name = {labels.name: labels for labels in (*pseudo_label_sets, *build_public_labels(corpus, faces))}
    return [by_name[name] for name in ATTRIBUTE_CATALOG], faces


def build_public_labels(corpus: Corpus, faces: Mapping[Path, AlignedFace]) -> list[AttributeLabelSet]:
    """Return the label sets that come from CelebA, FairFace or the pixels, and need no model."""
    return [
        *_build_celeba_labels(corpus, faces),
        *_build_fairface_labels(corpus),
        _build_color_labels(corpus, faces),
    ]


def _make_samples(
    corpus: Corpus, paths: Sequence[Path], is_positive: BoolArray, is_labeled: BoolArray | bool = True
) -> list[AttributeLabel]:
    identities = map(corpus.get_identity, paths)
    return [
        AttributeLabel(path, label, identity, path.parts[len(corpus.root.parts)])
        for path, identity, label, keep in zip(
            paths, identities, is_positive.tolist(), np.broadcast_to(is_labeled, len(paths)), strict=True
        )
        if keep
    ]


def _build_celeba_labels(corpus: Corpus, faces: Mapping[Path, AlignedFace]) -> Iterator[AttributeLabelSet]:
    paths, columns = corpus.celeba.image_paths, corpus.celeba.attributes
    for name in ATTRIBUTE_CATALOG:
        column = _CELEBA_NAMES.get(name, name.replace(" ", "_"))
        if name in _CELEBA_OPPOSITES:
            opposite = _CELEBA_OPPOSITES[name]
            yield AttributeLabelSet(
                name, _make_samples(corpus, paths, ~columns[opposite]), f"CelebA, not {opposite}"
            )
        elif name == "Attractive Woman":
            samples = _make_samples(corpus, paths, columns["Attractive"], ~columns["Male"])
            yield AttributeLabelSet(name, samples, "CelebA, Attractive among women")
        elif name == "Blurry":  # a thumbnail cannot show whether its original was sharp
            is_large = np.array([path in faces and not is_thumbnail(faces[path]) for path in paths])
            yield AttributeLabelSet(
                name, _make_samples(corpus, paths, columns[column], is_large), "CelebA, Blurry"
            )
        elif column in columns and name != "Male":
            yield AttributeLabelSet(name, _make_samples(corpus, paths, columns[column]), f"CelebA, {column}")


def _build_fairface_labels(corpus: Corpus) -> Iterator[AttributeLabelSet]:
    fairface, celeba = corpus.fairface, corpus.celeba
    for name, ages in _AGE_GROUPS.items():
        # The thirties are neither clearly young nor clearly middle-aged.
        is_labeled = fairface.age != "30-39" if name in ("Youth", "Middle-Aged") else True
        samples = _make_samples(corpus, fairface.image_paths, np.isin(fairface.age, ages), is_labeled)
        yield AttributeLabelSet(name, samples, "FairFace, age", regions=INNER_REGIONS)
    for name, groups in _RACE_GROUPS.items():
        samples = _make_samples(corpus, fairface.image_paths, np.isin(fairface.race, groups))
        yield AttributeLabelSet(name, samples, "FairFace, race", regions=INNER_REGIONS)
    samples = _make_samples(corpus, fairface.image_paths, fairface.gender == "Male")
    samples += _make_samples(corpus, celeba.image_paths, celeba.attributes["Male"])
    yield AttributeLabelSet("Male", samples, "FairFace, gender; CelebA, Male", regions=INNER_REGIONS)


def _build_color_labels(corpus: Corpus, faces: Mapping[Path, AlignedFace]) -> AttributeLabelSet:
    paths = [path for path in (*corpus.celeba.image_paths, *corpus.fairface.image_paths) if path in faces]
    residuals = np.array([_compute_chroma_residual(faces[path]) for path in paths])
    samples = _make_samples(corpus, paths, residuals > 2, (residuals < 0.9) | (residuals > 2))
    return AttributeLabelSet("Color Photo", samples, "measured from the pixels")


def _compute_chroma_residual(face: AlignedFace) -> float:
    """Return the chroma variation that luma does not predict, which is 0 in grayscale and sepia images."""
    values = cv2.cvtColor(face.pixels[::6, ::6], cv2.COLOR_RGB2YCrCb).reshape(-1, 3).astype(float)
    brightness = np.vander(values[:, 0] / 255, 4)
    return float((values[:, 1:] - brightness @ np.linalg.lstsq(brightness, values[:, 1:])[0]).std())


def _build_pseudo_labels(context: TrainingContext) -> Iterator[AttributeLabelSet]:
    corpus, siglip = context.corpus, SiglipEncoder(context.device)
    paths = select_images_to_label(corpus)
    votes = compute_pseudo_labels(
        siglip.embed_images(paths, context.cache_directory / SIGLIP_CACHE_FILE), siglip.embed_texts
    )
    for name, (unanimous_labels, weak_labels) in votes.items():
        samples = _make_samples(corpus, paths, unanimous_labels == 1, unanimous_labels != 0)
        if name != "Eyes Open":
            weak_samples = [] if weak_labels is None else _make_samples(corpus, paths, weak_labels)
            yield AttributeLabelSet(
                name, samples, "SigLIP 2", is_pseudo_labeled=True, weak_labels=weak_samples
            )
            continue
        # CEW's own open eyes come from LFW. FairFace and ROF are tight web crops like its closed ones.
        closed_eye_paths = list_images(corpus.root / "cew")
        samples = [sample for sample in samples if sample.is_positive and sample.group != "celeba"]
        samples += _make_samples(corpus, closed_eye_paths, np.zeros(len(closed_eye_paths), bool))
        source = "CEW for closed eyes; open eyes model-labelled by SigLIP 2"
        yield AttributeLabelSet(
            name, [sample._replace(group="") for sample in samples], source, regions=("eyes",)
        )


def select_images_to_label(corpus: Corpus) -> list[Path]:
    """Select images for pseudo-labeling, oversampling those likely to show a rare attribute."""
    celeba = corpus.celeba
    columns = celeba.attributes
    oversampling = [
        (columns["Mouth_Slightly_Open"] & ~columns["Smiling"], 1200),
        (columns["Wavy_Hair"], 1000),
        (columns["Eyeglasses"], 500),
        (columns["Bangs"] | columns["Wearing_Hat"], 500),
    ]
    selected = _select_images(celeba.image_paths, 6000)
    for mask, count in oversampling:
        selected += _select_images(set(compress(celeba.image_paths, mask)) - set(selected), count)
    for kind, count in (("sunglasses", 800), ("neutral", 1500)):
        selected += _select_images(chain(*read_rof(corpus.root / "rof", (kind,)).values()), count)
    return selected + _select_images(corpus.fairface.image_paths, 2500)


def _select_images(paths: Iterable[Path], count: int) -> list[Path]:
    """Select up to `count` images deterministically, skipping thumbnails."""
    selected: list[Path] = []
    for path in sorted(paths, key=hash_image_path):
        with Image.open(path) as image:
            if min(image.size) >= _MIN_IMAGE_SIDE:
                selected.append(path)
        if len(selected) == count:
            break
    return selected
