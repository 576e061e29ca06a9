def test_evaluate_pairs_removes_scores_file_when_report_is_interrupted(
    run_cli, hopper_image, tmp_path, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("traitface.reporting.evaluation_html.render_evaluation_page", interrupt)
    table = tmp_path / "pairs.csv"
    table.write_text(f"a,b,same\n{hopper_image},{hopper_image},1\n")
    run = run_cli("evaluate", "pairs", table, "--scores", tmp_path / "s.csv", "--report", tmp_path / "r.html")
    assert run.exit_code == 130 and list(tmp_path.iterdir()) == [table]


def test_evaluate_pairs_exits_when_scores_and_report_share_a_path(run_cli, tmp_path):
    pairs_table = tmp_path / "pairs.csv"
    run = run_cli(
        "evaluate", "pairs", pairs_table, "--scores", tmp_path / "out", "--report", tmp_path / "out"
    )
    assert run.exit_code == 2 and "a file each" in run.stderr and not (tmp_path / "out").exists()
