"""Enrollment: one template from one or more photographs of a person."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, cast

import numpy as np

from traitface.detection.selection import FaceRule
from traitface.errors import DifferentPeopleError, PhotoError, SettingError
from traitface.imaging.io import ChannelOrder, DecodedImage, ImageSource
from traitface.model.comparison import decide_all
from traitface.model.description import Description
from traitface.model.subjects import Subject, load_subject
from traitface.traits.types import TraitVector
from traitface.utils.arrays import BoolArray, FloatArray, l2_normalize
from traitface.verification.calibration import DEFAULT_FALSE_MATCH_RATE, VERDICTS
from traitface.verification.quality_calibration import QualityCalibration
from traitface.verification.quality_flags import QUALITY_FLAG_DESCRIPTIONS, UNUSABLE
from traitface.verification.template import Template

if TYPE_CHECKING:
    from traitface.model.model import Model

type EnrollmentSource = ImageSource | DecodedImage | TraitVector | Description

MAX_ENROLLED_PHOTOS = 200
_MIN_WEIGHT = 5  # on the quality score's scale from 0 to 100


def enroll_photos(
    model: Model,
    photos: EnrollmentSource | Iterable[EnrollmentSource],
    face: int | FaceRule | None,
    channel_order: ChannelOrder,
) -> Template:
    """See `Model.enroll`."""
    is_single = (
        isinstance(photos, str | bytes | bytearray)
        or not isinstance(photos, Iterable)
        or hasattr(photos, "read")
        or (isinstance(photos, np.ndarray) and photos.ndim < 4)
    )
    sources = cast("Iterable[EnrollmentSource]", [photos] if is_single else photos)
    if isinstance(sources, Sequence):
        check_photo_count(len(sources))
    names, vectors = [], []
    for number, source in enumerate(islice(sources, MAX_ENROLLED_PHOTOS + 1), 1):
        path = source.path if isinstance(source, Description) else source
        names.append(os.fspath(path) if isinstance(path, str | os.PathLike) else f"photograph {number}")
        vectors.append(extract_member(model, source, face, names[-1], channel_order))
    return enroll_vectors(model, vectors, names)


def check_photo_count(photo_count: int) -> None:
    if not 1 <= photo_count <= MAX_ENROLLED_PHOTOS:
        raise SettingError(f"a template takes from 1 to {MAX_ENROLLED_PHOTOS} photographs, got {photo_count}")


def extract_member(
    model: Model,
    source: EnrollmentSource,
    face: int | FaceRule | None,
    name: str,
    channel_order: ChannelOrder = "rgb",
) -> TraitVector:
    """Return the trait vector of the face to enroll. Raises `PhotoError` if that face is unusable."""
    if face == "best_match":
        raise SettingError("enrollment has no other side for the rule best_match; use largest or central")
    if isinstance(source, TraitVector | Description):
        vector = source.traits if isinstance(source, Description) else source
        model.build_input_matrix([vector], ())  # raises for another model's vector
    else:
        subject = load_subject(model, source, face, "face", name, channel_order)
        if subject.template:
            raise PhotoError("expected a photograph, got a template", source=name)
        (vector,) = subject.vectors
    if UNUSABLE in model.get_quality_flags(vector):
        raise PhotoError(f"the face {QUALITY_FLAG_DESCRIPTIONS[UNUSABLE]}; leave it out", source=name)
    return vector


def enroll_vectors(model: Model, vectors: Sequence[TraitVector], names: Sequence[str]) -> Template:
    """Fuse results of `extract_member`. Raises `DifferentPeopleError` unless they show one person."""
    check_photo_count(len(vectors))
    is_member = _grow_group(_compute_affinities(model, vectors))
    if is_member.all():
        return fuse_vectors(model, vectors)
    if 2 * is_member.sum() > len(vectors):
        indices = np.flatnonzero(~is_member).tolist()
        reason = "seems to show someone other than the person in the other photographs; leave it out"
    else:
        indices = list(range(len(vectors)))
        reason = "these seem to show different people, none of them in a majority of the photographs"
    raise DifferentPeopleError(f"{', '.join(names[index] for index in indices)}: {reason}", indices=indices)


def fuse_vectors(model: Model, vectors: Sequence[TraitVector]) -> Template:
    """Return the template of the mean of `vectors`, weighted by their quality scores.

    A model without learned quality has no calibration for means. Its template holds one photograph: among
    those with the fewest quality flags, the one that is most similar to the others.
    """
    if not (model.can_project and isinstance(model.calibration, QualityCalibration)):
        scores = model.score_all(vectors, vectors)
        flag_counts = [len(model.get_quality_flags(vector)) for vector in vectors]
        best = np.lexsort((scores.diagonal() - scores.sum(axis=1), flag_counts))[0]
        return model.template_codec.encode(vectors[int(best)], len(vectors), coherence=1)
    weights = np.array([max(model.get_quality_score(vector) or 0, _MIN_WEIGHT) for vector in vectors], float)
    weights /= weights.sum()
    mean = replace(
        vectors[int(weights.argmax())], scores=weights @ np.stack([item.scores for item in vectors])
    )
    coherence = float(np.linalg.norm(weights @ l2_normalize(model.project(vectors))))
    return model.template_codec.encode(mean, len(vectors), min(coherence, 1))


def _compute_affinities(model: Model, vectors: Sequence[TraitVector]) -> FloatArray:
    """Return shape (N, N), positive where two faces may be enrolled together."""
    subject, scores = Subject(vectors), model.score_all(vectors, vectors)
    verdicts, log10_lrs = decide_all(model, subject, subject, scores, DEFAULT_FALSE_MATCH_RATE)
    if isinstance(model.calibration, QualityCalibration):
        return log10_lrs
    # Less accurate models give many mated pairs a ratio below 1, so only their verdict counts against a pair.
    return np.where(verdicts == VERDICTS.index("different"), -1.0, 0.5 + log10_lrs.clip(0, 1) / 2)


def _grow_group(affinities: FloatArray) -> BoolArray:
    """Start at the most central face, and add faces while their mean affinity to the group is positive.

    Comparing each face with all others would miss a second person who has several photographs.
    """
    affinities = affinities * (1 - np.eye(len(affinities)))
    is_member = np.zeros(len(affinities), bool)
    is_member[affinities.sum(axis=1).argmax()] = True
    while (totals := np.where(is_member, -np.inf, affinities @ is_member)).max() > 0:
        is_member[totals.argmax()] = True
    return is_member
