"""The results of the human verification study, as a table and as a self-contained HTML page."""

from collections.abc import Mapping

from traitface.annotation.study_results import MaskConditionResult
from traitface.model.model import Model
from traitface.reporting.tables import format_percent
from traitface.utils.formatting import format_count
from traitface.verification.metrics import RocCurve

STUDY_HEADINGS = ("condition", "judgments", "pairs", "people pooled", "one person", "model", "paper")


def format_study_rows(results: Mapping[str, MaskConditionResult]) -> list[tuple[str, ...]]:
    """Return one row under `STUDY_HEADINGS` for each mask condition."""
    return [
        (
            condition,
            f"{result.judgment_count:,} of {result.required_count:,}",
            f"{result.human_metrics.pair_count if result.human_metrics else 0:,}",
            format_percent(result.human_metrics.accuracy if result.human_metrics else None),
            format_percent(result.individual_accuracy),
            format_percent(result.model_metrics.accuracy if result.model_metrics else None),
            format_percent(result.paper_accuracy),
        )
        for condition, result in results.items()
    ]


def format_study_notes(results: Mapping[str, MaskConditionResult]) -> list[str]:
    """Return sentences on the pairs that cannot be shown, and on those that the model leaves undecided."""
    notes = []
    for condition, result in results.items():
        if result.unshowable_pair_count:
            pairs = format_count(result.unshowable_pair_count, "pair")
            notes.append(f"{condition}: the target excludes {pairs} with an unreadable file or no face.")
        metrics = result.model_metrics
        if metrics and (count := sum(row["inconclusive"] for row in (metrics.verdicts or {}).values())):
            pairs = format_count(metrics.pair_count, "pair")
            notes.append(f"{condition}: the model's verdict is inconclusive for {count:,} of {pairs}.")
    return notes


def render_study_page(
    results: Mapping[str, MaskConditionResult], model: Model, published_curves: Mapping[str, RocCurve]
) -> str:
    """Return the HTML report, with `published_curves` drawn in each condition's ROC plot."""
    from traitface.reporting.html import render_template
    from traitface.reporting.plots import plot_roc  # Matplotlib is slow to import.

    plots = {}
    for condition, result in results.items():
        metrics_by_name = {"people": result.human_metrics, f"traitface {model.name}": result.model_metrics}
        if curves := {
            name: metrics.roc for name, metrics in metrics_by_name.items() if metrics and metrics.roc
        }:
            plots[condition] = plot_roc({**curves, **published_curves})
    # Transposed, with one column for each condition, so that the table fits a phone.
    headings, *rows = zip(STUDY_HEADINGS, *format_study_rows(results), strict=True)
    return render_template(
        "study_report.html",
        headings=headings,
        rows=rows,
        notes=format_study_notes(results),
        model=model,
        plots=plots,
    )
