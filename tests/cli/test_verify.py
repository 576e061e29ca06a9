import json
import shutil

import pytest

import traitface


def test_demo_prints_a_description_a_match_and_a_non_match(run_cli):
    result = run_cli("demo")
    positions = [result.stdout.index(text) for text in ("glasses", "Same person", "as likely for two people")]
    assert result.exit_code == 0
    assert positions == sorted(positions)


def test_verify_exits_0_when_the_verdict_is_same(run_cli, hopper_image):
    assert run_cli("verify", hopper_image, hopper_image).exit_code == 0


def test_verify_prints_json_and_exits_1_when_the_people_differ(run_cli, hopper_image, composite_image):
    result = run_cli("verify", hopper_image, composite_image, "--json", "--prior", 0.1)
    comparison = json.loads(result.stdout)
    total = comparison["baseline"] + sum(item["contribution"] for item in comparison["evidence"])
    assert (result.exit_code, result.stderr, comparison["prior"]) == (1, "", 0.1)
    assert comparison["verdict"] != "same" and comparison["probability"] < 0.1
    assert total == pytest.approx(comparison["score"])
    assert set(comparison["evidence"][0]) == {"trait", "kind", "region", "a", "b", "contribution"}
    assert [(len(face["box"]), face["faces_found"]) for face in comparison["faces"]] == [(4, 1), (4, 1)]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["[red]new\nline.jpg"], "[red]new\\nline.jpg"),
        (["landscape.jpg"], "landscape.jpg: no face"),
        (["a.jpg", "--model", "."], "manifest.json"),
        (["a.jpg", "--model", "unknown"], "unknown: no such model"),
        (["a.jpg", "--prior", 2], "prior"),
        (["a.jpg", "--report", "a.jpg"], "already exists"),
    ],
)
def test_verify_prints_one_error_line_when_an_argument_is_invalid(
    run_cli, hopper_image, no_face_image, tmp_path, monkeypatch, arguments, expected_message
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(hopper_image, "a.jpg")
    shutil.copy(no_face_image, "landscape.jpg")
    result = run_cli("verify", "a.jpg", *arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert expected_message in result.stderr


def test_verify_writes_a_self_contained_report_with_escaped_file_names(
    run_cli, hopper_image, composite_image, tmp_path
):
    image = shutil.copy(hopper_image, tmp_path / "<b onload=x>.jpg")
    assert run_cli("verify", image, composite_image, "--report", tmp_path / "report.html").exit_code == 1
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;b onload=x&gt;.jpg" in page and "<b onload" not in page
    assert page.count('src="') == page.count('src="data:image/jpeg') > 2
    assert "http:" not in page and "https:" not in page


def test_describe_continues_and_exits_2_when_an_image_has_no_face(
    run_cli, hopper_image, no_face_image, composite_image
):
    result = run_cli("describe", hopper_image, no_face_image, composite_image, "--json", "--model", "paper")
    faces = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.exit_code == 2
    assert [face["path"] for face in faces] == [str(hopper_image), str(composite_image)]
    assert {"box", "attributes", "similes", "pose", "quality"} <= set(faces[0])


@pytest.mark.parametrize(("options", "expected"), [([], False), (["--sensitive"], True)])
def test_describe_prints_sensitive_attributes_only_when_requested(run_cli, hopper_image, options, expected):
    result = run_cli("describe", hopper_image, *options)
    assert (result.exit_code, "Asian" in result.stdout) == (0, expected)


def test_comparison_to_dict_equals_the_json_of_verify(run_cli, hopper_image, composite_image):
    expected = json.loads(run_cli("verify", hopper_image, composite_image, "--json").stdout)
    assert traitface.verify(hopper_image, composite_image).to_dict() == expected


def test_description_to_dict_equals_the_json_of_describe(run_cli, two_face_image):
    expected = [
        json.loads(line) for line in run_cli("describe", two_face_image, "--json").stdout.splitlines()
    ]
    assert [face["number"] for face in expected] == [1, 2]
    assert [face.to_dict() for face in traitface.describe(two_face_image)] == expected


def test_description_to_dict_has_no_path_when_the_image_is_in_memory(hopper_pixels):
    assert traitface.describe(hopper_pixels)[0].to_dict()["path"] is None
