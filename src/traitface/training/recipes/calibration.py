"""The held-out identities that fit and calibrate the verifiers of the shipped models."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from traitface.alignment.crops import AlignedFace
from traitface.datasets.fairface import read_fairface
from traitface.enums import TraitSet, VerifierKind
from traitface.fitting.calibration import fit_calibration
from traitface.fitting.splits import is_held_out
from traitface.fitting.verifier import fit_verifier, select_verifier_inputs
from traitface.model.model import Model
from traitface.training.data import TrainingContext
from traitface.training.profiles import has_moderate_yaw, synthesize_profile
from traitface.training.teacher import find_duplicate_identities, find_mislabeled_samples
from traitface.training.transforms import (
    CORRUPTIONS,
    add_occlusion,
    blur_face,
    corrupt_face,
    crop_face_tightly,
    downscale_face,
    is_high_resolution,
)
from traitface.utils.arrays import BoolArray, IntArray
from traitface.utils.hashing import hash_image_path, hash_text
from traitface.utils.progress import track_progress
from traitface.verification.quality_flags import QUALITY_FLAG_DESCRIPTIONS, UNUSABLE, combine_quality_flags
from traitface.verification.verifiers import Verifier, score_pairs

_MAX_PAIRS_PER_IDENTITY = 120

_VERIFIER_PAIRS = {VerifierKind.SVM: 5000, VerifierKind.COSINE: 20_000}
_MATED_PAIRS, _NON_MATED_PAIRS = 6000, 60_000
_MAX_NON_PROFILES_PER_IDENTITY = 20
_PROFILE_YAW = 55  # five landmarks underestimate the yaw of a full profile
_MAX_DEGRADED_FACES, _OCCLUDER_COUNT, _CORRUPTIONS_PER_FACE = 1200, 8, 4


class FaceSample(NamedTuple):
    """A face with its identity, its calibration group and its source image."""

    face: AlignedFace
    identity: str
    group: str
    image_path: Path


class PairSampler:
    """Samples pairs, as arrays of shape (N, 2) with indices into `samples`."""

    def __init__(self, model: Model, samples: Sequence[FaceSample]) -> None:
        self.samples = samples
        self.vectors = list(
            model.compute_trait_vectors(
                sample.face for sample in track_progress(samples, "Describing held-out faces")
            )
        )
        self.quality_flags = [frozenset(model.get_quality_flags(vector)) for vector in self.vectors]
        self._identity_ids = np.unique([sample.identity for sample in samples], return_inverse=True)[1]
        self._rng = np.random.default_rng(0)

    def filter_by_quality_flag(self, flag: str | None) -> IntArray:
        """Return the indices of the samples with `flag`, or of the unflagged samples if it is None."""
        return np.flatnonzero([flag in flags if flag else not flags for flags in self.quality_flags])

    def are_mated(self, pairs: IntArray) -> BoolArray:
        is_mated: BoolArray = self._identity_ids[pairs[:, 0]] == self._identity_ids[pairs[:, 1]]
        return is_mated

    def sample_mated_pairs(self, first: IntArray, second: IntArray, max_count: int) -> IntArray:
        """Pair different images of one identity, taking one index from each of `first` and `second`."""
        partners: dict[int, list[int]] = defaultdict(list)
        for row in second.tolist():
            partners[self._identity_ids[row]].append(row)
        pairs_by_identity: dict[int, set[tuple[int, int]]] = defaultdict(set)
        for a in first.tolist():
            pairs_by_identity[self._identity_ids[a]].update(
                (min(a, b), max(a, b))
                for b in partners[self._identity_ids[a]]
                if self.samples[a].image_path != self.samples[b].image_path
            )
        pairs = [
            self._subsample(np.array(sorted(subset), int), _MAX_PAIRS_PER_IDENTITY)
            for subset in pairs_by_identity.values()
        ]
        return self._subsample(np.vstack([np.empty((0, 2), int), *pairs]), max_count)

    def sample_non_mated_pairs(self, first: IntArray, second: IntArray, max_count: int) -> IntArray:
        if not len(first) or not len(second):
            return np.empty((0, 2), int)
        draws = np.column_stack(
            [side[self._rng.choice(len(side), 2 * max_count)] for side in (first, second)]
        )
        return self._subsample(np.unique(np.sort(draws[~self.are_mated(draws)], axis=1), axis=0), max_count)

    def _subsample(self, pairs: IntArray, max_count: int) -> IntArray:
        return self._rng.permutation(pairs.reshape(-1, 2))[:max_count]


def fit_and_calibrate_verifier(
    model: Model, kind: VerifierKind, use_sensitive: bool, context: TrainingContext
) -> Model:
    """Fit a verifier on half of the held-out identities, and calibrate it on the other half.

    Calibration also uses degraded copies, half of FairFace's validation set, VGGFace2's profiles and
    the children of Families in the Wild. `use_sensitive` adds the sensitive attributes to the inputs.
    """
    corpus = context.corpus
    adults = _load_samples(
        _select_held_out({**corpus.celeba_identities, **corpus.rof_identities}), "named", context
    )
    sampler = PairSampler(model, [sample for sample in adults if hash_text(sample.identity) % 2])
    inputs = select_verifier_inputs(model, TraitSet.HYBRID, pose_and_quality=False)
    inputs += [trait for trait in model.traits if use_sensitive and trait.sensitive]
    names = [trait.name for trait in inputs]
    unflagged, count = sampler.filter_by_quality_flag(None), _VERIFIER_PAIRS[kind]
    pairs = np.vstack(
        [
            sampler.sample_mated_pairs(unflagged, unflagged, count),
            sampler.sample_non_mated_pairs(unflagged, unflagged, count),
        ]
    )
    rows = model.build_input_matrix(sampler.vectors, names)
    verifier = fit_verifier(kind, inputs, rows[pairs[:, 0]], rows[pairs[:, 1]], sampler.are_mated(pairs))

    calibration_samples = [sample for sample in adults if not hash_text(sample.identity) % 2]
    calibration_samples += _degrade_samples(calibration_samples, model) + load_fairface_samples(
        context, half=0
    )
    vggface2_samples = _limit_non_profiles(_load_samples(corpus.vggface2_identities, "unposed", context))
    calibration_samples += vggface2_samples + _crop_profiles(vggface2_samples, model)
    # These identities span all ages, but only the images of children are needed.
    families = PairSampler(model, _load_samples(_select_held_out(corpus.fiw_identities), "families", context))
    calibration_samples += [
        families.samples[row]
        for row in np.union1d(
            families.filter_by_quality_flag("baby"), families.filter_by_quality_flag("child")
        )
    ]
    return _calibrate_verifier(
        replace(model, verifier=verifier), verifier, PairSampler(model, calibration_samples)
    )


def load_fairface_samples(context: TrainingContext, half: int) -> list[FaceSample]:
    """Load half of FairFace's validation set: 0 for calibration, or 1 for evaluation.

    FairFace has no identity labels, so duplicates, which would count as false matches, are removed.
    """
    fairface = read_fairface(context.corpus.root / "fairface", "val")
    races = dict(zip(fairface.image_paths, fairface.race.tolist(), strict=True))
    faces = context.face_cache.get_faces(path for path in races if hash_image_path(path) % 2 == half)
    is_duplicate = find_duplicate_identities(context.compute_teacher_embeddings(faces))
    return [
        FaceSample(face, path.name, races[path], path)
        for (path, face), skip in zip(faces.items(), is_duplicate, strict=True)
        if not skip
    ]


def _select_held_out(identities: dict[str, list[Path]]) -> dict[str, list[Path]]:
    return {name: paths for name, paths in identities.items() if is_held_out(name.partition("/")[0])}


def _limit_non_profiles(samples: Sequence[FaceSample]) -> list[FaceSample]:
    """Keep every profile, and enough of each identity's other images to form pairs."""
    non_profile_counts: Counter[str] = Counter()
    kept = []
    for sample in sorted(samples, key=lambda sample: hash_image_path(sample.image_path)):
        non_profile_counts[sample.identity] += not _is_profile(sample)
        if _is_profile(sample) or non_profile_counts[sample.identity] <= _MAX_NON_PROFILES_PER_IDENTITY:
            kept.append(sample)
    return kept


def _is_profile(sample: FaceSample) -> bool:
    return abs(sample.face.metadata.pose.yaw) > _PROFILE_YAW


def _load_samples(
    identities: dict[str, list[Path]], group: str, context: TrainingContext
) -> list[FaceSample]:
    """Omit reference people, and mislabeled images, which would appear to be hard mated pairs."""
    identity_by_path = {path: name for name, paths in identities.items() for path in paths}
    faces = context.face_cache.get_faces(identity_by_path)
    identity_ids = np.unique([identity_by_path[path] for path in faces], return_inverse=True)[1]
    is_mislabeled = find_mislabeled_samples(context.compute_teacher_embeddings(faces), identity_ids)
    return [
        FaceSample(face, identity_by_path[path], group, path)
        for (path, face), skip in zip(faces.items(), is_mislabeled, strict=True)
        if not skip and identity_by_path[path] not in context.corpus.reference_people
    ]


def _degrade_samples(samples: Sequence[FaceSample], model: Model) -> list[FaceSample]:
    """Make each degradation a group, since faces with the same degradation are most likely to match."""
    random = Random(0)
    high_resolution = [sample for sample in samples if is_high_resolution(sample.face)]
    degraded = []
    for sample in track_progress(
        random.sample(high_resolution, min(_MAX_DEGRADED_FACES, len(high_resolution))), "Degrading faces"
    ):
        occluder = random.randrange(_OCCLUDER_COUNT)
        versions = {
            "shrunk": downscale_face(sample.face, model.detector, random),
            "blurred": blur_face(sample.face, model.detector, random),
            f"cover {occluder}": add_occlusion(
                sample.face, high_resolution[occluder].face.pixels, Random(occluder)
            ),
            **{
                kind: corrupt_face(sample.face, kind, model.detector, random)
                for kind in random.sample([*CORRUPTIONS], _CORRUPTIONS_PER_FACE)
            },
        }
        degraded += [sample._replace(face=face, group=kind) for kind, face in versions.items() if face]
    moderate_yaw = [sample for sample in high_resolution if has_moderate_yaw(sample.face)][
        :_MAX_DEGRADED_FACES
    ]
    return degraded + [
        sample._replace(face=synthesize_profile(sample.face, random)) for sample in moderate_yaw
    ]


def _crop_profiles(samples: Sequence[FaceSample], model: Model) -> list[FaceSample]:
    random = Random(0)
    profiles = [sample for sample in samples if _is_profile(sample)]
    faces = (
        crop_face_tightly(sample.image_path, model.detector, random)
        for sample in track_progress(profiles, "Cropping profiles")
    )
    return [
        sample._replace(face=face, group="cropped")
        for sample, face in zip(profiles, faces, strict=True)
        if face
    ]


def _calibrate_verifier(model: Model, verifier: Verifier, sampler: PairSampler) -> Model:
    unflagged = sampler.filter_by_quality_flag(None)
    draws = [sampler.sample_mated_pairs(unflagged, unflagged, 3 * _MATED_PAIRS)]
    groups = np.array([sample.group for sample in sampler.samples])
    for group in np.unique(groups):
        indices = np.flatnonzero(groups == group)
        draws.append(sampler.sample_non_mated_pairs(indices, indices, _NON_MATED_PAIRS))
    for name in sorted(QUALITY_FLAG_DESCRIPTIONS.keys() - {UNUSABLE}):
        flagged = sampler.filter_by_quality_flag(name)
        for other in (flagged, unflagged):
            draws.append(sampler.sample_mated_pairs(flagged, other, _MATED_PAIRS))
            draws.append(sampler.sample_non_mated_pairs(flagged, other, _NON_MATED_PAIRS))
    profiles = np.array([_is_profile(sample) for sample in sampler.samples])
    for group in ("named", "unposed", "cropped"):
        draws.append(
            sampler.sample_mated_pairs(np.flatnonzero(profiles & (groups == group)), unflagged, _MATED_PAIRS)
        )
    pairs = np.vstack(draws)
    scores = score_pairs(verifier, model.build_input_matrix(sampler.vectors, verifier.input_names), pairs)
    pair_flags = [
        combine_quality_flags(sampler.quality_flags[a], sampler.quality_flags[b]) for a, b in pairs.tolist()
    ]
    # Each draw is a group, so the error rates hold for one flagged face, for two, and for profiles.
    pair_groups = np.repeat(np.arange(len(draws)), [len(draw) for draw in draws])
    return replace(
        model, calibration=fit_calibration(scores, sampler.are_mated(pairs), pair_flags, pair_groups)
    )
