import base64
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.server.helpers import intercept_next_request, make_sign_in_url

PHONE_VIEWPORT = {"width": 390, "height": 664}


@pytest.fixture
def compare_page(page, server_url):
    page.goto(make_sign_in_url(server_url))
    return page


def choose_files(page, **paths):
    for slot_id, path in paths.items():
        page.set_input_files(f"#{slot_id} input[type=file]", path)


def dispatch_file_event(page, selector, event_type, path, filename):
    page.evaluate(
        """([selector, type, content, filename]) => {
            const data = new DataTransfer();
            data.items.add(new File([Uint8Array.fromBase64(content)], filename));
            const EventClass = type === "drop" ? DragEvent : ClipboardEvent;
            const options = { dataTransfer: data, clipboardData: data, bubbles: true };
            document.querySelector(selector).dispatchEvent(new EventClass(type, options));
        }""",
        [selector, event_type, base64.b64encode(path.read_bytes()).decode(), filename],
    )


def download_report(page):
    with page.expect_download() as download:
        page.click("#download")
    return download.value.path().read_text(encoding="utf-8")


def test_page_describes_one_image_and_compares_two(compare_page, hopper_image, two_face_image):
    page = compare_page
    with page.expect_file_chooser() as chooser:
        page.locator("#a .pick").press("Enter")
    chooser.value.set_files(hopper_image)
    expect(page.locator(".description")).to_contain_text("glasses")
    dispatch_file_event(page, "#b", "drop", two_face_image, "<img src=x>.png")
    expect(page.locator("#b .status")).to_contain_text("2 faces")
    page.locator("#b").get_by_role("button", name="Face 2").click()
    expect(page.locator(".comparison")).to_contain_text("as likely for two people")
    page.locator("#b .preview button").first.click()
    expect(page.locator(".verdict")).to_have_text("Same person")
    expect(page.locator(".comparison")).to_contain_text("<img src=x>.png")

    page.set_viewport_size({"width": 390, "height": 664})
    region = page.locator("[data-region=nose]")
    region.scroll_into_view_if_needed()
    for selector in ("h4", "img[alt$='photograph A']", "img[alt$='photograph B']"):
        expect(region.locator(selector)).to_be_in_viewport(ratio=0.99)


def test_slot_names_error_and_accepts_next_file_when_image_has_no_face(
    compare_page, no_face_image, hopper_image
):
    dispatch_file_event(compare_page, "body", "paste", no_face_image, "view.jpg")
    expect(compare_page.locator("#a .status")).to_have_text("view.jpg: no face found")
    dispatch_file_event(compare_page, "body", "paste", hopper_image, "face.jpg")
    expect(compare_page.locator("#a .name")).to_have_text("face.jpg")
    expect(compare_page.locator(".description")).to_be_visible()


def test_link_signs_in_all_tabs_and_leaves_url(page, server_url, hopper_image):
    page.goto(server_url)
    choose_files(page, a=hopper_image)
    expect(page.locator("#a .status")).to_contain_text("needs its token")
    page.goto(make_sign_in_url(server_url))
    expect(page).to_have_url(f"{server_url}/")
    second_tab = page.context.new_page()
    second_tab.goto(server_url)
    choose_files(second_tab, a=hopper_image)
    expect(second_tab.locator(".description")).to_be_visible()


def test_result_and_report_use_displayed_prior_after_navigation(compare_page, hopper_image, composite_image):
    page = compare_page
    choose_files(page, a=hopper_image, b=composite_image)
    page.fill("#prior", "10")
    page.get_by_role("link", name="Search").click()
    page.go_back()
    expect(page.locator(".probability")).to_contain_text("from a prior of 10%")
    page.goto("about:blank")
    page.go_back()  # the browser may restore the field's value
    choose_files(page, a=hopper_image, b=hopper_image)
    expect(page.locator(".verdict")).to_have_text("Same person")
    expect(page.locator(".probability")).to_contain_text(f"from a prior of {page.input_value('#prior')}%")
    assert page.inner_text(".probability") in download_report(page)


@pytest.mark.parametrize("value", ["100", ""])
def test_page_hides_probability_until_invalid_prior_is_corrected(compare_page, hopper_image, value):
    page = compare_page
    choose_files(page, a=hopper_image, b=hopper_image)
    page.fill("#prior", value)
    expect(page.locator("#prior-status")).to_contain_text("The prior must be")
    expect(page.locator(".probability")).to_be_hidden()
    expect(page.locator("#download")).to_be_disabled()
    page.fill("#prior", "0.01")
    expect(page.locator(".probability")).to_contain_text("from a prior of 0.01%")
    expect(page.locator(".probability")).to_be_visible()
    assert "from a prior of 0.01%" in download_report(page)


def test_group_is_selectable_and_verdict_arrives_on_screen_on_phone(compare_page, hopper_image, group_image):
    page = compare_page
    page.set_viewport_size(PHONE_VIEWPORT)
    choose_files(page, a=hopper_image, b=group_image)
    crops, outlines = page.locator("#b .crops button"), page.locator("#b .preview button")
    expect(crops).to_have_count(30)
    assert crops.first.bounding_box()["width"] >= 44
    page.locator("#b .enlarge").click()
    assert outlines.first.bounding_box()["width"] >= 40
    outlines.nth(17).click()
    expect(crops.nth(17)).to_have_attribute("aria-pressed", "true")
    for selector in (".verdict", ".probability", "#prior"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]


def test_comparison_shows_progress_and_retries_after_failure(compare_page, hopper_image, tmp_path):
    page, held_routes = compare_page, []
    path = shutil.copy(hopper_image, tmp_path / "portrait.jpg")
    intercept_next_request(page, "**/page/comparison", held_routes.append)
    with page.expect_request("**/page/comparison"):
        choose_files(page, a=path, b=path)
    expect(page.locator("#compare-status")).to_have_text("Comparing…")
    held_routes[0].abort()
    expect(page.locator("#compare-status")).to_contain_text("no reply")
    path.unlink()  # the page must have its own copy
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".verdict")).to_have_text("Same person")
    expect(page.locator("#compare-status")).to_be_empty()


def test_slot_lists_faces_of_all_pages_and_outlines_only_previewed_page(compare_page, hopper_image, tmp_path):
    portrait = Image.open(hopper_image)
    blank = Image.new("RGB", (300, 100), "white")
    blank.save(tmp_path / "scan.tif", append_images=[portrait, portrait], save_all=True)
    choose_files(compare_page, a=tmp_path / "scan.tif")
    expect(compare_page.locator("#a .crops button")).to_have_count(2)
    expect(compare_page.locator("#a .preview button")).to_have_count(1)
    expect(compare_page.locator("#a .preview img")).to_have_js_property("naturalWidth", portrait.width)
