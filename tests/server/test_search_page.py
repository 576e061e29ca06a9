import shutil

import pytest
from playwright.sync_api import expect

from tests.server.helpers import make_sign_in_url
from traitface import build_index
from traitface.detection.types import Box
from traitface.reporting.contact_sheet import render_contact_sheet_page
from traitface.search.index import Hit

HOPPER_FILENAME = "[Zoë] <b>写真.JPG"


@pytest.fixture
def search_page(page, server_url):
    page.goto(make_sign_in_url(server_url))
    page.get_by_role("link", name="Search").click()
    return page


def submit_query(page, query):
    page.fill("#query", query)
    page.press("#query", "Enter")


@pytest.mark.parametrize(
    ("query", "expected_message"), [("smilling", "did you mean"), (" ", "Type a description")]
)
def test_search_shows_message_when_query_is_unusable(search_page, query, expected_message):
    submit_query(search_page, query)
    expect(search_page.locator("#search-status")).to_contain_text(expected_message)


def test_result_links_to_original_and_comparison_and_back_keeps_search(search_page, hopper_image):
    page = search_page
    page.set_input_files("#like input[type=file]", hopper_image)
    link = page.locator("#hits .original", has_text=HOPPER_FILENAME)
    link.press("Enter")
    expect(page.locator("#photo-path")).to_contain_text(HOPPER_FILENAME)
    with page.expect_download() as download:
        page.click("#photo-download")
    assert download.value.path().read_bytes() == hopper_image.read_bytes()
    page.go_back()
    expect(link).to_be_focused()

    page.get_by_role("link", name="Compare the face in two.png").first.click()
    expect(page.locator("#result .verdict")).to_have_text("Same person")
    expect(page.locator("#b .crops button").first).to_have_attribute("aria-pressed", "true")
    page.go_back()
    expect(link).to_be_visible()


def test_listed_term_searches_and_reload_keeps_query(search_page):
    page = search_page
    page.get_by_text("Words that you can use").click()
    page.locator("#term-list").get_by_role("button", name="smiling", exact=True).click()
    expect(page.locator("#hits")).to_contain_text("two.png")
    page.reload()
    expect(page.locator("#query")).to_have_value("smiling")
    expect(page.locator("#hits")).to_contain_text("two.png")


def test_search_reports_no_match_then_pages_through_closest_faces(page, start_server, group_image, tmp_path):
    (tmp_path / "photos").mkdir()
    for name in ("first.jpg", "second.jpg"):
        shutil.copy(group_image, tmp_path / "photos" / name)
    build_index(tmp_path / "photos", tmp_path / "index")
    with start_server("serve", "--index", tmp_path / "index") as (url, _):
        page.goto(make_sign_in_url(url))
        page.get_by_role("link", name="Search").click()
        submit_query(page, "baby with a hat")
        expect(page.locator("#summary")).to_contain_text("No face matches")
        page.click("#closest")
        links = page.locator("#hits .original")
        expect(links).to_have_count(48)
        page.click("#more")
        expect(links).to_have_count(60)
        expect(links.nth(48)).to_be_focused()
        expect(page.locator("#more")).to_be_hidden()
        assert len(set(links.evaluate_all("links => links.map((link) => link.href)"))) == 60


def test_contact_sheet_never_breaks_line_inside_suffix(page, tmp_path):
    hits = [Hit(tmp_path / f"{'a' * length}.jpeg", 1, Box(0, 0, 9, 9), 1, ()) for length in range(1, 40)]
    page.set_content(render_contact_sheet_page(hits, "Captions", len(hits)))
    line_counts = page.locator(".suffix").evaluate_all(
        """suffixes => suffixes.map((suffix) => {
            const range = new Range();
            range.selectNodeContents(suffix);
            return range.getClientRects().length;
        })"""
    )
    assert line_counts == [1] * len(hits)
