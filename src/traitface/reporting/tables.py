"""Evaluation results as table rows, for the terminal, HTML reports and CSV files."""

import math
from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path

from traitface.datasets.pubfig import Coverage
from traitface.datasets.tables import Table, escape_path_cell, normalize_text, write_table
from traitface.evaluation.attributes import AttributeMetrics
from traitface.evaluation.verification import VerificationEvaluation
from traitface.utils.formatting import format_count
from traitface.verification.calibration import VERDICTS
from traitface.verification.metrics import Interval, ScoredPairs, VerificationMetrics

ATTRIBUTE_HEADINGS = ("attribute", "balanced accuracy", "the paper", "yes", "no", "no face")
GROUP_HEADINGS = ("group", "pairs", "accuracy", "FMR", "FNMR", "FTA", "FRR", "EER", "Cllr")
OPERATING_POINT_HEADINGS = ("target FMR", "threshold", "FMR", "FNMR (95% interval)", "FAR", "FRR")
SHARED_THRESHOLD_HEADINGS = ("group", "FMR (95% interval)", "FNMR (95% interval)", "FAR", "FRR")

_MAX_LISTED_FOLDS = 20

_SCORE_COLUMNS = ("score", "log10_lr", "verdict")


def format_percent(fraction: float | None) -> str:
    """Format with two decimals, or with two significant digits if it would round to 0."""
    if fraction is None:
        return "-"
    return f"{fraction:.{1 - math.floor(math.log10(100 * fraction)) if 0 < fraction < 5e-5 else 2}%}"


def format_summary_rows(evaluation: VerificationEvaluation) -> list[tuple[str, str]]:
    metrics = evaluation.overall
    fmr, fnmr, far, frr = map(format_percent, astuple(metrics.rates))
    accuracy, fold_count = format_percent(metrics.accuracy), len(metrics.fold_accuracies)
    if metrics.standard_error is not None:
        accuracy += f" (standard error {metrics.standard_error:.2%} over {fold_count} folds)"
    rows = [
        ("accuracy", accuracy),
        ("pairs", f"{metrics.pair_count:,}, of which {metrics.mated_pair_count:,} show one person"),
        ("verifier", evaluation.verifier),
        (
            "failure to acquire (FTA)",
            f"{format_percent(metrics.failure_to_acquire_rate)}: "
            f"{format_count(metrics.failed_to_acquire, 'pair')} without a face, "
            "counted as errors in the accuracy",
        ),
        ("false match rate (FMR)", f"{fmr}; including failures (FAR), {far}"),
        ("false non-match rate (FNMR)", f"{fnmr}; including failures (FRR), {frr}"),
        ("equal error rate (EER)", format_percent(metrics.equal_error_rate)),
    ]
    if 1 < fold_count <= _MAX_LISTED_FOLDS:
        rows.insert(1, ("each fold", " ".join(f"{100 * fold:.1f}" for fold in metrics.fold_accuracies)))
    if evaluation.face_selection.mask:
        rows.append(("mask", f"the {evaluation.face_selection.mask} crop"))
    if evaluation.coverage:
        rows.append(("coverage", _format_coverage(evaluation.coverage)))
    if metrics.verdicts:
        rows.append(("likelihood ratio cost (Cllr)", f"{metrics.cllr:.3f}"))
        for label, counts in metrics.verdicts.items():
            cell = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())
            rows.append((f"verdicts, {label.replace('_', ' ')}", cell))
    return rows


def _format_coverage(coverage: Coverage) -> str:
    checked = "MD5s checked" if coverage.checksums_checked else "no --urls, so no MD5s or rectangles"
    return (
        f"{coverage.pairs_available:,} of {coverage.pairs_listed:,} pairs; {coverage.photos_available:,} of "
        f"{coverage.photos_listed:,} photographs; {format_count(coverage.rejected, 'file')} rejected; "
        f"{checked}"
    )


def format_operating_point_rows(metrics: VerificationMetrics) -> list[tuple[str, ...]]:
    """Return a row for each operating point that has a threshold."""
    return [
        (
            f"{100 * point.target_fmr:g}%",
            f"{point.threshold:.4f}",
            format_percent(point.rates.fmr),
            _format_estimate(point.rates.fnmr, point.fnmr_interval),
            format_percent(point.rates.far),
            format_percent(point.rates.frr),
        )
        for point in metrics.operating_points
        if point.threshold is not None
    ]


def format_missing_points(metrics: VerificationMetrics) -> str:
    """Return why the strictest operating points have no threshold, or "" if all have one."""
    for point in metrics.operating_points:
        if point.threshold is None:
            return f"At an FMR of {100 * point.target_fmr:g}% or less, {point.note}."
    return ""


def format_shared_threshold_tables(
    groups: Mapping[str, VerificationMetrics],
) -> dict[str, list[tuple[str, ...]]]:
    """Return the groups' rows at each operating point, by the table's title."""
    tables: dict[str, list[tuple[str, ...]]] = {}
    for name, metrics in groups.items():
        for point in metrics.operating_points:
            if point.threshold is not None:
                title = f"Overall FMR of {100 * point.target_fmr:g}% (threshold {point.threshold:.4f})"
                fmr = _format_estimate(point.rates.fmr, point.fmr_interval)
                fnmr = _format_estimate(point.rates.fnmr, point.fnmr_interval)
                far, frr = format_percent(point.rates.far), format_percent(point.rates.frr)
                tables.setdefault(title, []).append((name or "(empty)", fmr, fnmr, far, frr))
    return tables


def _format_estimate(rate: float | None, interval: Interval | None) -> str:
    return format_percent(rate) + (f" ({' to '.join(map(format_percent, interval))})" if interval else "")


def format_group_rows(groups: Mapping[str, VerificationMetrics]) -> list[tuple[str, ...]]:
    return [
        (
            name or "(empty)",
            f"{metrics.pair_count:,}",
            *map(format_percent, (metrics.accuracy, metrics.rates.fmr, metrics.rates.fnmr)),
            *map(
                format_percent, (metrics.failure_to_acquire_rate, metrics.rates.frr, metrics.equal_error_rate)
            ),
            "-" if metrics.cllr is None else f"{metrics.cllr:.3f}",
        )
        for name, metrics in groups.items()
    ]


def format_attribute_row(metrics: AttributeMetrics) -> tuple[str, ...]:
    return (
        metrics.name,
        *map(format_percent, (metrics.balanced_accuracy, metrics.paper_accuracy)),
        *map(str, (metrics.positives, metrics.negatives, metrics.failed_to_acquire)),
    )


def write_scores(table: Table, scored: ScoredPairs, path: Path) -> None:
    """Write `table` with the score columns added. An input column of the same name gets `input_` prefixed."""
    assert scored.log10_lrs is not None and scored.verdicts is not None
    header = []
    for name in table.columns:
        if normalize_text(name) in _SCORE_COLUMNS:
            while normalize_text(name) in table.cells:
                name = f"input_{name}"
        header.append(name)
    numbers = (
        (None if math.isnan(value) else value for value in map(float, column))
        for column in (scored.scores, scored.log10_lrs)
    )
    verdicts = (VERDICTS[code] for code in scored.verdicts)
    columns = (
        map(escape_path_cell, cells) if key in ("a", "b") else cells for key, cells in table.cells.items()
    )
    write_table(path, [*header, *_SCORE_COLUMNS], zip(*columns, *numbers, verdicts, strict=True))
