"""The evaluation report, as one self-contained HTML page."""

from collections.abc import Mapping

from traitface.evaluation.verification import VerificationEvaluation, find_worst_errors
from traitface.reporting import tables
from traitface.reporting.html import render_comparison_section, render_template
from traitface.reporting.plots import plot_det, plot_reliability, plot_roc
from traitface.verification.metrics import RocCurve, VerificationMetrics

_MAX_ERROR_CASES = 6


def render_evaluation_page(
    evaluation: VerificationEvaluation, source: str, published_curves: Mapping[str, RocCurve]
) -> str:
    """Render the metrics, plots and worst errors. `source` names the dataset in the heading."""
    model = evaluation.model
    error_sections = {
        title: [
            render_comparison_section(comparison, model, (pair.a.name, pair.b.name), brief=True)
            for pair, comparison in find_worst_errors(evaluation, is_mated, _MAX_ERROR_CASES)
        ]
        for title, is_mated in (("The worst false matches", False), ("The worst false non-matches", True))
    }
    return render_template(
        "evaluation.html",
        evaluation=evaluation,
        source=source,
        tables=tables,
        plots=_render_plots({f"traitface {model.name}": evaluation.overall}, published_curves),
        group_plots={name: _render_plots(groups, {}) for name, groups in evaluation.groups.items()},
        error_sections=error_sections,
    )


def _render_plots(
    metrics_by_name: Mapping[str, VerificationMetrics], published_curves: Mapping[str, RocCurve]
) -> dict[str, str]:
    curves = {name: metrics.roc for name, metrics in metrics_by_name.items() if metrics.roc} | dict(
        published_curves
    )
    calibrations = {
        name: metrics.calibration for name, metrics in metrics_by_name.items() if metrics.calibration
    }
    plots = {"ROC": plot_roc(curves), "DET": plot_det(curves)} if curves else {}
    return plots | ({"Calibration": plot_reliability(calibrations)} if calibrations else {})
