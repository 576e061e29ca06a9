import csv
import json
import shutil
from collections import Counter

from PIL import Image, ImageOps


def read_csv_rows(table):
    return list(csv.DictReader(table.read_text(encoding="utf-8").splitlines()))


def test_build_pairs_table_is_balanced_disjoint_seeded_and_deduplicated(
    run_cli, images_by_identity, tmp_path
):
    for name in list(images_by_identity)[:6]:
        shutil.copytree(images_by_identity[name][0].parent, tmp_path / f"={name}")
    original = Image.open(tmp_path / "=Person 1/1.pgm")
    ImageOps.mirror(original.resize((130, 158))).crop((0, 5, 125, 158)).save(tmp_path / "=Person 2/copy.jpg")
    runs = [
        json.loads(
            run_cli(
                "pairs", tmp_path, "--out", tmp_path / name, "--count", 120, "--seed", seed, "--json"
            ).stdout
        )
        for name, seed in (("one.csv", 0), ("again.csv", 0), ("other.csv", 1))
    ]
    rows = read_csv_rows(tmp_path / "one.csv")
    assert rows == read_csv_rows(tmp_path / "again.csv") != read_csv_rows(tmp_path / "other.csv")
    assert str(tmp_path / "=Person 2/copy.jpg") in runs[0]["near_duplicates"]
    assert len(runs[0]["near_duplicates"]) < 20  # of 61; many are consecutive frames
    assert Counter((row["fold"], row["same"]) for row in rows) == {(f, s): 20 for f in "123" for s in "01"}
    assert len({(row[side].split("/")[1], row["fold"]) for row in rows for side in "ab"}) == 6
    assert len({frozenset((row["a"], row["b"])) for row in rows}) == 120
    assert json.loads(run_cli("evaluate", "pairs", tmp_path / "one.csv", "--json").stdout)["accuracy"] > 0.9
