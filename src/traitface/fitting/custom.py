"""Extending a model with a user's data. Each function returns a new model and leaves its input unchanged."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from traitface.alignment.crops import AlignedFace
from traitface.datasets.directories import list_images_by_identity
from traitface.datasets.labels import AttributeLabelSet, read_labels_table
from traitface.datasets.pairs import Pair, assign_folds, has_folds, read_pairs_table
from traitface.enums import TraitSet, VerifierKind
from traitface.errors import DataError
from traitface.fitting.attributes import fit_attributes
from traitface.fitting.calibration import MIN_PAIRS_PER_CLASS, fit_calibration
from traitface.fitting.embedding import fit_embedding_attributes, fit_embedding_similes
from traitface.fitting.face_cache import group_faces, load_faces
from traitface.fitting.quality_calibration import ScoredPairs, adapt_quality_calibration
from traitface.fitting.references import add_reference_people
from traitface.fitting.similes import MIN_IMAGES_PER_IDENTITY, fit_similes
from traitface.fitting.splits import MIN_SAMPLES_PER_CLASS, make_attribute_splits
from traitface.fitting.verifier import cross_validate_scores, fit_verifier, select_verifier_inputs
from traitface.model.model import Model
from traitface.model.pair_templates import PairTemplates
from traitface.traits.neural import Embedder
from traitface.traits.types import Scorer
from traitface.utils.arrays import FloatArray
from traitface.verification.calibration import Calibration
from traitface.verification.metrics import cross_validate_threshold
from traitface.verification.quality_calibration import QualityCalibration
from traitface.verification.quality_flags import CALIBRATED_FLAGS, UNUSABLE
from traitface.verification.verifiers import POSE_AND_QUALITY_TRAITS


def add_attributes(
    model: Model,
    table_path: Path,
    embedder: Embedder | None = None,
    report_skipped: Callable[[str], None] = warnings.warn,
) -> Model:
    """Add an attribute for each column of a labels table that has enough labels.

    Args:
        model: The model to extend.
        table_path: The labels table.
        embedder: A face network to use in place of the paper's features.
        report_skipped: Receives a message for each column that has too few labels.

    Raises:
        DataError: The table is invalid, no column has enough labels, or `model` already has such a column.
    """
    label_sets = read_labels_table(table_path)
    existing_names = {trait.name.casefold() for trait in model.traits + POSE_AND_QUALITY_TRAITS}
    names = [labels.name for labels in label_sets if len(labels.samples) >= 2 * MIN_SAMPLES_PER_CLASS]
    if duplicates := [name for name in names if name.casefold() in existing_names]:
        raise DataError(
            f"{table_path}: the model already has {', '.join(duplicates)}; rename or remove the column"
        )
    paths = (sample.image_path for labels in label_sets for sample in labels.samples)
    faces = load_faces(paths, model.detector)
    label_sets, messages = _partition_label_sets(label_sets, faces)
    if not label_sets:
        raise DataError(". ".join(messages))
    for message in messages:
        report_skipped(f"{message}. This attribute is skipped.")
    scorer, reports = (
        fit_embedding_attributes(embedder, label_sets, faces)
        if embedder
        else fit_attributes(label_sets, faces)
    )
    entries = [*model.card.get("attributes", []), *(report.to_card_entry() for report in reports)]
    return _add_scorer(model, scorer, table_path, attributes=entries)


def add_similes(
    model: Model, directory: Path, reference_names: Sequence[str] = (), embedder: Embedder | None = None
) -> Model:
    """Add similes for the people in `directory`, which has a subdirectory of images for each.

    A model with reference means gets each new person's mean embeddings, which needs no training and no
    negatives. Any other model gets classifiers.

    Args:
        model: The model to extend.
        directory: People who are not in `reference_names` serve as negatives.
        reference_names: The new reference people; by default, everyone.
        embedder: A face network to use in place of the paper's features.

    Raises:
        DataError: A name is unknown or already in `model`, or there are too few faces.
    """
    identities = list_images_by_identity(directory)
    names = list(dict.fromkeys(reference_names or identities))
    if unknown := [name for name in names if name not in identities]:
        raise DataError(f"{directory}: has no subdirectory of photographs for {', '.join(unknown)}")
    if duplicates := sorted(set(names) & {trait.person for trait in model.traits}):
        raise DataError(
            f"{directory}: the model already has {', '.join(duplicates)}; name the new people with --person"
        )
    faces = group_faces(identities, load_faces(chain(*identities.values()), model.detector))
    eligible = {name for name in faces if len(faces[name]) >= MIN_IMAGES_PER_IDENTITY}
    if ineligible := [name for name in names if name not in eligible]:
        raise DataError(
            f"{directory}: fewer than {MIN_IMAGES_PER_IDENTITY} photographs show a face for "
            f"{', '.join(ineligible)}"
        )
    if not embedder and (previous := model.region_scorer):
        extended = add_reference_people(previous, {name: faces[name] for name in names})
        scorers = tuple(extended if scorer is previous else scorer for scorer in model.scorers)
        return replace(model, scorers=scorers, card=_extend_card(model, directory))
    if len(eligible) < 2:
        raise DataError(
            f"{directory}: needs a second person with at least {MIN_IMAGES_PER_IDENTITY} photographs, "
            "as negative samples"
        )
    reference_faces = {name: faces.pop(name) for name in names}
    if embedder:
        return _add_scorer(
            model, fit_embedding_similes(embedder, reference_faces, list(faces.values())), directory
        )
    scorer, aucs = fit_similes(reference_faces, list(faces.values()))
    aucs = {f"{directory.resolve().name}: {region}": auc for region, auc in aucs.items()}
    return _add_scorer(model, scorer, directory, simile_auc=model.card.get("simile_auc", {}) | aucs)


def refit_verifier(
    model: Model, table_path: Path, kind: VerifierKind, traits: TraitSet, pose_and_quality: bool
) -> Model:
    """Fit a verifier on all pairs of a table, and calibrate it on their cross-validated scores.

    Raises:
        DataError: The table is invalid or has too few usable pairs.
    """
    pairs = _read_training_pairs(table_path)
    inputs = select_verifier_inputs(model, traits, pose_and_quality)
    templates, folds = PairTemplates(model, pairs), assign_folds(pairs)
    with _prefix_data_errors(table_path):
        scores = cross_validate_scores(templates, folds, kind, inputs)
        training_pairs = templates.get_training_pairs(
            [trait.name for trait in inputs], templates.acquired_mask
        )
        verifier = fit_verifier(kind, inputs, *training_pairs)
        calibration = _calibrate_on_pairs(templates, scores[templates.acquired_mask])
    report = {
        "pairs": len(pairs),
        "accuracy": float(cross_validate_threshold(scores, templates.is_mated, folds).mean()),
        "own_folds": has_folds(pairs),
        "uncalibrated": [flag for flag in CALIBRATED_FLAGS if flag not in calibration.calibrators],
    }
    card = _extend_card(model, table_path, verifier=report)
    return replace(model, verifier=verifier, calibration=calibration, card=card)


def recalibrate_model(model: Model, table_path: Path) -> Model:
    """Refit the calibration on a table of pairs. A quality flag with too few pairs keeps its calibrator.

    Raises:
        DataError: The table is invalid or has too few usable pairs.
    """
    verifier, previous = model.require_verifier()
    pairs = _read_training_pairs(table_path)
    templates = PairTemplates(model, pairs)
    scores = templates.compute_scores(verifier, templates.acquired_mask)
    if isinstance(previous, QualityCalibration):
        with _prefix_data_errors(table_path):
            adapted = _adapt_to_pairs(previous, templates, scores)
        card = _extend_card(model, table_path, calibration={"pairs": len(pairs), "kept": []})
        return replace(model, calibration=adapted, card=card)
    with _prefix_data_errors(table_path):
        fitted = _calibrate_on_pairs(templates, scores)
    report = {"pairs": len(pairs), "kept": sorted(previous.calibrators.keys() - fitted.calibrators.keys())}
    calibration = Calibration(previous.calibrators | fitted.calibrators)
    return replace(model, calibration=calibration, card=_extend_card(model, table_path, calibration=report))


def _read_training_pairs(table_path: Path) -> list[Pair]:
    pairs, _ = read_pairs_table(table_path)
    mated_count = sum(pair.is_mated for pair in pairs)
    if min(mated_count, len(pairs) - mated_count) < MIN_PAIRS_PER_CLASS:
        raise DataError(
            f"{table_path}: needs at least {MIN_PAIRS_PER_CLASS} pairs of each class "
            "(same person and different people)"
        )
    return pairs


def _calibrate_on_pairs(templates: PairTemplates, acquired_scores: FloatArray) -> Calibration:
    is_mated = templates.is_mated[templates.acquired_mask]
    return fit_calibration(
        acquired_scores, is_mated, templates.get_conditions().flags, np.zeros(len(is_mated), int)
    )


def _adapt_to_pairs(
    calibration: QualityCalibration, templates: PairTemplates, acquired_scores: FloatArray
) -> QualityCalibration:
    conditions, is_mated = templates.get_conditions(), templates.is_mated[templates.acquired_mask]
    pairs = ScoredPairs(acquired_scores, is_mated, conditions.qualities, np.zeros(len(is_mated), int))
    usable = pairs.select(np.array([UNUSABLE not in flags for flags in conditions.flags]))
    if min(usable.is_mated.sum(), (~usable.is_mated).sum()) < MIN_PAIRS_PER_CLASS:
        raise DataError(
            f"calibration needs at least {MIN_PAIRS_PER_CLASS} pairs of each class with usable faces"
        )
    return adapt_quality_calibration(calibration, usable)


@contextmanager
def _prefix_data_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{path}: {error}") from error


def _partition_label_sets(
    label_sets: Sequence[AttributeLabelSet], faces: Mapping[Path, AlignedFace]
) -> tuple[list[AttributeLabelSet], list[str]]:
    """Return the label sets that can be trained, and the reason for each of the others."""
    trainable, messages = [], []
    for labels in label_sets:
        try:
            make_attribute_splits([labels], faces)
            trainable.append(labels)
        except DataError as error:
            messages.append(str(error))
    return trainable, messages


def _add_scorer(model: Model, scorer: Scorer, source: Path, **card_entries: Any) -> Model:
    return replace(model, scorers=(*model.scorers, scorer), card=_extend_card(model, source, **card_entries))


def _extend_card(model: Model, source: Path, **entries: Any) -> dict[str, Any]:
    name = source.resolve().name if source.is_dir() else source.name
    return {**model.card, **entries, "trained_on": [*model.card.get("trained_on", []), name]}
