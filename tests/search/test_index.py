import json

import pytest
from PIL import Image

from traitface import SettingError, build_index, open_index
from traitface.search import index as index_module
from traitface.traits.catalog import MISNAMED_ATTRIBUTES


def test_search_ranks_by_query_and_writes_escaped_contact_sheet(run_cli, index_directory, tmp_path):
    sheet_path = tmp_path / "sheet.html"
    result = run_cli(
        "search", index_directory, "Wearing Hat, eyeglasses", "--top", 3, "--json", "--sheet", sheet_path
    )
    hits = [json.loads(line) for line in result.stdout.splitlines()]
    assert {hit["path"].rpartition("/")[2] for hit in hits[:2]} == {"[Zoë] <b>写真.JPG", "two.png"}
    assert hits[0]["score"] >= hits[1]["score"] > hits[2]["score"]
    sheet = sheet_path.read_text(encoding="utf-8")
    assert sheet.count("<img") == 3 and "&lt;b&gt;写真" in sheet
    assert "The best 20 of 34 faces" in run_cli("search", index_directory, "not wearing hat").stdout


def test_search_returns_scores_of_verify_when_given_a_probe(model, image_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(index_module, "_PREFILTER_MARGIN", 0)  # the prefilter alone selects the hits
    build_index(image_directory, tmp_path / "index", model=model, sensitive=True)
    index, probe = open_index(tmp_path / "index"), image_directory / "Person 2/3.pgm"
    hits = index.search(like=probe, top=5)
    assert [hit.path.parent.name for hit in hits] == ["Person 2"] * 5
    for hit in hits:
        assert hit.score == pytest.approx(model.verify(probe, hit.path).score, abs=0.01)
    assert [hit.path for hit in hits] == [hit.path for hit in index.search(like=probe, top=99)[:5]]


def test_search_divides_prior_by_gallery_size(index_directory, hopper_image):
    index = open_index(index_directory)
    hits = index.search(like=hopper_image)
    for hit in hits:
        posterior_odds = 10**hit.log10_lr / (2 * 34 - 1)
        assert hit.probability == pytest.approx(posterior_odds / (1 + posterior_odds))
    assert hits[0].probability > 0.9
    assert index.search("not wearing hat", like=hopper_image)[0].probability < 0.5


def test_search_uses_every_probe_when_like_is_repeated(run_cli, index_directory, image_directory):
    probes = [image_directory / "Person 1/1.pgm", image_directory / "Person 2/1.pgm"]
    result = run_cli(
        "search", index_directory, "--like", probes[0], "--like", probes[1], "--top", 2, "--json"
    )
    hits = [json.loads(line) for line in result.stdout.splitlines()]
    assert {(hit["path"], hit["verdict"]) for hit in hits} == {(str(path), "same") for path in probes}
    result = run_cli("search", index_directory, "--like", probes[0], "--like", probes[1], "--face", 1)
    assert result.exit_code == 2 and "one face number for each" in result.stderr


def test_search_returns_exactly_the_same_verdicts_when_matches_is_set(
    index_directory, image_directory, images_by_identity
):
    index, probe = open_index(index_directory), image_directory / "Person 2/3.pgm"
    expected = [hit.path for hit in index.search(like=probe, top=None) if hit.verdict == "same"]
    assert len(expected) > 2 and {path.parent.name for path in expected} == {"Person 2"}
    assert [hit.path for hit in index.search(like=probe, matches=True, top=None)] == expected
    assert [hit.path for hit in index.search(like=probe, matches=True, offset=1, top=2)] == expected[1:3]
    assert index.search(like=images_by_identity["Person 5"][0], matches=True) == []


@pytest.mark.parametrize("has_probe", [False, True])
def test_search_pages_cover_the_ranking_exactly_once(index_directory, hopper_image, has_probe):
    index = open_index(index_directory)
    options = {"like": index.model.describe(hopper_image)[0].traits} if has_probe else {"query": "smiling"}
    paged = [hit for offset in range(0, 50, 10) for hit in index.search(**options, offset=offset, top=10)]
    assert len(paged) == 34
    expected = index.search(**options, top=None)
    assert [(hit.path, hit.number) for hit in paged] == [(hit.path, hit.number) for hit in expected]


def test_search_marks_or_omits_faces_that_fail_the_query(run_cli, index_directory):
    index = open_index(index_directory)
    assert [hit.fits_query for hit in index.search("baby", top=3)] == [False] * 3
    assert index.search("baby", matches=True) == []
    assert index.search("man", top=1)[0].fits_query
    assert "None of these fits the query" in run_cli("search", index_directory, "baby").stdout


def test_search_accepts_every_listed_word(run_cli, index_directory):
    index = open_index(index_directory)
    words = json.loads(run_cli("search", index_directory, "--words", "--json").stdout)
    assert words == index.list_query_words() and {"woman", "blond hair"} <= set(words)
    quality_traits = {trait.name.lower() for trait in index.model.traits if trait.kind == "condition"}
    assert "covered" in quality_traits and quality_traits.isdisjoint(words)
    assert {"asian", "frowning"}.isdisjoint(words)
    assert all(index.search(word, top=1) for word in words)


@pytest.mark.parametrize("name", MISNAMED_ATTRIBUTES)
def test_search_refuses_misnamed_attribute_of_builtin_model(index_directory, name):
    with pytest.raises(SettingError, match=f"{name} cannot be searched"):
        open_index(index_directory).search(f"not {name.lower()}")


def test_hit_reads_page_of_face_when_file_has_several_pages(hopper_image, no_face_image, tmp_path):
    (tmp_path / "photos").mkdir()
    with Image.open(no_face_image) as first_page, Image.open(hopper_image) as second_page:
        first_page.save(tmp_path / "photos/scan.tif", save_all=True, append_images=[second_page])
    build_index(tmp_path / "photos", tmp_path / "index")
    (hit,) = open_index(tmp_path / "index").search("eyeglasses")
    image = hit.read_image()
    assert (hit.page, (image.width, image.height)) == (2, second_page.size)
