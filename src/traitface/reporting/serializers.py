"""Serializers for the JSON that the commands print and the HTTP API returns.

Every key is public. Comparisons and descriptions have their own `to_dict` methods.
"""

from typing import TYPE_CHECKING, Any, TypedDict

from traitface.search.files import FileStatus
from traitface.verification.calibration import Verdict

if TYPE_CHECKING:
    from traitface.annotation.labeling import LabelingProgress
    from traitface.annotation.study_results import MaskConditionResult
    from traitface.datasets.pubfig import Coverage
    from traitface.evaluation.attributes import AttributeMetrics
    from traitface.evaluation.verification import VerificationEvaluation
    from traitface.search.builder import IndexReport
    from traitface.search.index import Hit
    from traitface.verification.metrics import OperatingPoint, RocCurve, VerificationMetrics


class HitData(TypedDict):
    path: str
    number: int
    box: list[int]
    score: float
    weaknesses: list[str]
    log10_lr: float | None
    probability: float | None
    verdict: Verdict | None
    content_hash: str | None
    status: FileStatus
    fits_query: bool
    page: int | None


def serialize_hit(hit: Hit) -> HitData:
    return {
        "path": str(hit.path),
        "number": hit.number,
        "box": hit.box.to_int_list(),
        "score": hit.score,
        "weaknesses": list(hit.weaknesses),
        "log10_lr": hit.log10_lr,
        "probability": hit.probability,
        "verdict": hit.verdict,
        "content_hash": hit.content_hash,
        "status": hit.status,
        "fits_query": hit.fits_query,
        "page": hit.page,
    }


def serialize_evaluation(evaluation: VerificationEvaluation) -> dict[str, Any]:
    return {
        **_serialize_metrics(evaluation.overall),
        "verifier": evaluation.verifier,
        "mask": evaluation.face_selection.mask,
        "groups": {
            column: {value: _serialize_metrics(metrics) for value, metrics in subgroups.items()}
            for column, subgroups in evaluation.groups.items()
        },
        **({"coverage": _serialize_coverage(evaluation.coverage)} if evaluation.coverage else {}),
    }


def serialize_index_report(report: IndexReport) -> dict[str, Any]:
    return {
        "photos": report.photos,
        "faces": report.faces,
        "described": report.described,
        "unchanged": report.unchanged,
        "removed": report.removed,
        "other_files": report.other_files,
        "bad": report.bad,
        "moved": report.moved,
        "skipped": report.skipped,
        "excluded": report.excluded,
        "imported_names": report.imported_names,
    }


def serialize_attribute_metrics(metrics: AttributeMetrics) -> dict[str, Any]:
    return {
        "name": metrics.name,
        "balanced_accuracy": metrics.balanced_accuracy,
        "paper_accuracy": metrics.paper_accuracy,
        "positives": metrics.positives,
        "negatives": metrics.negatives,
        "failed_to_acquire": metrics.failed_to_acquire,
    }


def serialize_label_progress(progress: LabelingProgress) -> dict[str, Any]:
    return {
        "name": progress.name,
        "positives": progress.positives,
        "negatives": progress.negatives,
        "pending_positives": progress.pending_positives,
        "pending_negatives": progress.pending_negatives,
    }


def serialize_study_result(result: MaskConditionResult) -> dict[str, Any]:
    return {
        "judgements": result.judgment_count,
        "wanted": result.required_count,
        "unshowable_pairs": result.unshowable_pair_count,
        "participants": result.participant_count,
        "single": result.individual_accuracy,
        "people": _serialize_metrics(result.human_metrics) if result.human_metrics else None,
        "model": _serialize_metrics(result.model_metrics) if result.model_metrics else None,
        "paper": result.paper_accuracy,
    }


def _serialize_metrics(metrics: VerificationMetrics) -> dict[str, Any]:
    return {
        "accuracy": metrics.accuracy,
        "std": metrics.std,
        "standard_error": metrics.standard_error,
        "folds": metrics.fold_accuracies,
        "pairs": metrics.pair_count,
        "same_pairs": metrics.mated_pair_count,
        "failed_to_acquire": metrics.failed_to_acquire,
        "failure_to_acquire_rate": metrics.failure_to_acquire_rate,
        "false_match_rate": metrics.rates.fmr,
        "false_non_match_rate": metrics.rates.fnmr,
        "false_accept_rate": metrics.rates.far,
        "false_reject_rate": metrics.rates.frr,
        "equal_error_rate": metrics.equal_error_rate,
        "auc": metrics.auc,
        "operating_points": [_serialize_operating_point(point) for point in metrics.operating_points],
        "cllr": metrics.cllr,
        "verdicts": metrics.verdicts,
        "roc": _serialize_roc(metrics.roc) if metrics.roc else None,
        "calibration": metrics.calibration,
    }


def _serialize_operating_point(point: OperatingPoint) -> dict[str, Any]:
    return {
        "false_match_rate": point.target_fmr,
        "observed_false_match_rate": point.rates.fmr,
        "false_match_interval": point.fmr_interval,
        "false_non_match_rate": point.rates.fnmr,
        "interval": point.fnmr_interval,
        "false_accept_rate": point.rates.far,
        "false_reject_rate": point.rates.frr,
        "threshold": point.threshold,
        "note": point.note,
    }


def _serialize_roc(roc: RocCurve) -> dict[str, Any]:
    return {
        "false_match_rates": roc.false_match_rates,
        "true_match_rates": roc.true_match_rates,
    }


def _serialize_coverage(coverage: Coverage) -> dict[str, Any]:
    return {
        "pairs_listed": coverage.pairs_listed,
        "pairs_available": coverage.pairs_available,
        "photos_listed": coverage.photos_listed,
        "photos_available": coverage.photos_available,
        "rejected": coverage.rejected,
        "checksums_checked": coverage.checksums_checked,
    }
