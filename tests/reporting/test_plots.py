import base64
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from traitface.reporting.plots import plot_det, plot_roc
from traitface.verification.metrics import RocCurve


def test_plots_import_silently_when_home_directory_is_unwritable():
    line = [sys.executable, "-c", "import traitface.reporting.plots"]
    run = subprocess.run(
        line, env={"HOME": os.devnull, "PYTHONPATH": os.pathsep.join(sys.path)}, capture_output=True
    )
    assert (run.returncode, run.stderr) == (0, b"")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("plot", [plot_roc, plot_det])
def test_plot_keeps_legend_as_text_in_any_script(plot):
    names = ["東京", "_hidden", "<b>$x^$", "मुंबई"]
    data_uri = plot({f"{name}\0": RocCurve([0, 0.1, 1], [0, 0.9, 1]) for name in names})
    svg = ElementTree.fromstring(base64.b64decode(data_uri.partition(",")[2]))
    assert set(names) <= set(svg.itertext())
