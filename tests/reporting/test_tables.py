import numpy as np

from traitface.datasets.tables import read_table
from traitface.reporting.tables import write_scores
from traitface.verification.metrics import ScoredPairs


def test_write_scores_escapes_formulas_and_keeps_conflicting_columns(tmp_path):
    (tmp_path / "in.csv").write_text("note,same,Score\n=1+1,-1,7\n")
    missing, ones = np.array([np.nan]), np.array([1])
    scored = ScoredPairs(ones, missing, ones, ones, missing, ones)
    write_scores(read_table(tmp_path / "in.csv", ["same"]), scored, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "note,same,input_Score,score,log10_lr,verdict",
        "'=1+1,-1,7,,,inconclusive",
    ]


def test_write_scores_keeps_path_readable_when_it_starts_like_formula(tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n-x.jpg,@y.jpg\n")
    table, ones = read_table(tmp_path / "in.csv", ["a"]), np.array([1])
    write_scores(table, ScoredPairs(*[ones] * 6), tmp_path / "out.csv")
    written = read_table(tmp_path / "out.csv", ["a"])
    assert all(written.get_image_paths(column) == table.get_image_paths(column) for column in "ab")
