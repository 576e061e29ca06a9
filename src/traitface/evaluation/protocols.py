"""The LFW and PubFig protocols, from their files to metrics."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from traitface.datasets.lfw import read_lfw_pairs
from traitface.datasets.protocols import read_roc
from traitface.datasets.pubfig import read_pubfig
from traitface.enums import Mask, TraitSet
from traitface.evaluation.verification import RefitOptions, VerificationEvaluation, evaluate_pairs
from traitface.model.extraction import FaceSelection
from traitface.model.model import Model
from traitface.verification.metrics import RocCurve
from traitface.verification.verifiers import SvmVerifier


def select_refit_options(
    model: Model, traits: TraitSet | None, pose_and_quality: bool
) -> RefitOptions | None:
    """Refit the paper's verifier if an option asks for it, or if the model has that verifier or none."""
    if traits or pose_and_quality or isinstance(model.verifier, SvmVerifier | None):
        return RefitOptions(traits or TraitSet.HYBRID, pose_and_quality)
    return None


def evaluate_lfw(
    model: Model,
    image_directory: Path,
    pairs_file: Path,
    training_file: Path | None,
    refit: RefitOptions | None,
    mask: Mask | None,
) -> VerificationEvaluation:
    """Run View 2 or View 1. View 1's `training_file` defaults to the one beside `pairs_file`."""
    default_file = pairs_file.with_name("pairsDevTrain.txt")
    if training_file is None and pairs_file.name == "pairsDevTest.txt" and default_file.is_file():
        training_file = default_file
    return evaluate_pairs(
        model,
        read_lfw_pairs(image_directory, pairs_file),
        refit=refit,
        face_selection=FaceSelection(mask),
        training_pairs=read_lfw_pairs(image_directory, training_file) if training_file else [],
    )


def evaluate_pubfig(
    model: Model,
    image_directory: Path,
    pairs_file: Path,
    urls_file: Path | None,
    labels_file: Path | None,
    refit: RefitOptions | None,
    mask: Mask | None,
) -> VerificationEvaluation:
    """Run PubFig's folds on the available pairs. `read_pubfig` describes the files."""
    dataset = read_pubfig(image_directory, pairs_file, urls_file, labels_file)
    selection = FaceSelection(mask, dataset.boxes)
    evaluation = evaluate_pairs(
        model, dataset.pairs, refit=refit, face_selection=selection, groups=dataset.difficulty
    )
    return replace(evaluation, coverage=dataset.coverage)


def read_roc_curves(paths: Iterable[Path] | None) -> dict[str, RocCurve]:
    """Read published ROC curves, by file stem."""
    return {path.stem: RocCurve(*read_roc(path)) for path in paths or ()}
