import json


def test_evaluation_report_has_groups_curves_and_worst_errors(
    run_cli, pairs_table, hopper_image, composite_image, tmp_path
):
    lines = pairs_table.read_text().splitlines()
    rows = [f"{line},{'<i>$x^$' if number % 4 < 2 else 'b'}" for number, line in enumerate(lines[1:])]
    (tmp_path / "pairs.csv").write_text(
        "\n".join(["a,b,same,Site", *rows, f"{hopper_image},{composite_image},1,b"])
    )
    (tmp_path / "theirs.txt").write_text("1 1\n0.8 0.1\n0 0\n")
    options = "--report", tmp_path / "report.html", "--roc", tmp_path / "theirs.txt", "--json"
    result = json.loads(run_cli("evaluate", "pairs", tmp_path / "pairs.csv", *options).stdout)
    assert list(result["groups"])[:2] == ["Site", "pose (model-labelled)"]
    for groups in result["groups"].values():
        assert sum(group["pairs"] for group in groups.values()) == result["pairs"]
    assert result["groups"]["Site"]["b"]["accuracy"] < 1
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert hopper_image.name in page.partition("The worst false non-matches")[2]
    assert "<i>" not in page and "http" not in page.replace("http-equiv", "").partition("base64")[0]
    assert "too few pairs to tell" in page and page.count('src="') == page.count('src="data:')
    assert "By Site" in run_cli("evaluate", "pairs", tmp_path / "pairs.csv", "--by", "Site").stdout
