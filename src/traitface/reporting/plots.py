"""ROC, DET and reliability plots, as SVG data URIs."""

# ruff: noqa: E402
import io
import logging
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

# On import, Matplotlib logs a harmless warning if the home directory is not writable.
logging.getLogger("matplotlib").addHandler(logging.NullHandler())

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import PercentFormatter
from scipy.stats import norm
from sklearn.metrics import DetCurveDisplay

from traitface.imaging.encoding import encode_data_uri
from traitface.verification.metrics import RocCurve

_COLORS = ["#1a73c9", "#d9640a", "#2a9062", "#9b59b6", "#555555", "#c0392b", "#b59a00"]
_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",  # The browser renders the text, so a label can be in any script.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=_COLORS),
}
_DET_TICKS = np.array([0.0001, 0.001, 0.01, 0.05, 0.2, 0.5])


def plot_roc(curves: Mapping[str, RocCurve]) -> str:
    def draw(axes: Axes) -> None:
        for roc in curves.values():
            axes.plot(roc.false_match_rates, roc.true_match_rates)
        axes.set(xlabel="false match rate", ylabel="true match rate", xlim=(-0.01, 1), ylim=(0, 1.01))

    return _render_svg(draw, curves)


def plot_det(curves: Mapping[str, RocCurve]) -> str:
    def draw(axes: Axes) -> None:
        for roc in curves.values():
            fmr, fnmr = np.array(roc.false_match_rates), 1 - np.array(roc.true_match_rates)
            DetCurveDisplay(fpr=fmr, fnr=fnmr).plot(axes)
        ticks, labels = norm.ppf(_DET_TICKS), [f"{100 * rate:g}%" for rate in _DET_TICKS]
        axes.set_xticks(ticks, labels)
        axes.set_yticks(ticks, labels)
        limits = ticks[0], norm.ppf(0.7)
        axes.set(xlabel="false match rate", ylabel="false non-match rate", xlim=limits, ylim=limits)

    return _render_svg(draw, curves)


def plot_reliability(curves: Mapping[str, Sequence[tuple[float, float]]]) -> str:
    def draw(axes: Axes) -> None:
        for points in curves.values():
            axes.plot(*np.transpose(points), marker="o", markersize=3)
        axes.plot((0, 1), (0, 1), ":", color="gray", zorder=1)
        axes.set(xlabel="predicted probability of one person", ylabel="observed fraction")

    return _render_svg(draw, curves)


def _render_svg(draw: Callable[[Axes], None], names: Iterable[str]) -> str:
    """Call `draw` on new axes with percent ticks, and label its first lines with `names`."""
    content = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        figure = Figure((3.6, 3.4), layout="constrained")
        axes = figure.subplots()
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        draw(axes)
        labels = ["".join(filter(str.isprintable, name))[:40] or "(empty)" for name in names]
        axes.legend(axes.lines[: len(labels)], labels, frameon=False, fontsize=8)
        figure.savefig(content, format="svg", metadata={"Date": None})
    return encode_data_uri(content.getvalue(), "image/svg+xml")
