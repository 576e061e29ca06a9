"""The labeling and study pages in a browser. Its clock is paused, so that no test waits for a timer."""

from uuid import uuid4

import pytest
from playwright.sync_api import expect

from tests.server.helpers import intercept_next_request, make_sign_in_url
from traitface.annotation.labeling import LabelingTask
from traitface.annotation.study import Study
from traitface.datasets.pairs import read_pairs_table

SETTLE_MS, SAVE_TIMEOUT_MS = 500, 10_000
FACE_COUNT = 33
PHONE_VIEWPORT = {"width": 360, "height": 700}


@pytest.fixture
def open_tab(browser):
    """Return a function that opens a signed-in tab, which must raise no script or content policy error."""
    context, errors = browser.new_context(viewport={"width": 1280, "height": 900}), []
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("console", lambda line: "Content Security" in line.text and errors.append(line.text))
    context.on("dialog", lambda dialog: dialog.accept())
    context.clock.install(time=0)
    context.clock.pause_at(3600)

    def open_url(url):
        page = context.new_page()
        page.goto(make_sign_in_url(url))
        return page

    yield open_url
    context.close()
    assert errors == []


def wait_until_idle(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def drop_next_reply(page, pattern):
    """Deliver the next request to the server, and lose its reply."""
    intercept_next_request(page, pattern, lambda route: (route.fetch(), route.abort()))


def stall_next_request(page, pattern):
    intercept_next_request(page, pattern, lambda route: None)


def get_page_width(page):
    return page.evaluate("document.documentElement.scrollWidth")


@pytest.fixture(scope="module")
def labeling_server(start_server, image_directory, tmp_path_factory):
    path = tmp_path_factory.mktemp("labels") / "labels.sqlite"
    with start_server("label", image_directory, "--answers", path, "--root-path", "/faces") as (url, _):
        yield f"{url}/faces", LabelingTask(path, image_directory, read_only=True)


@pytest.fixture
def attribute():
    return f"Big <b>{uuid4().hex[:8]}"


@pytest.fixture
def get_saved_marks(labeling_server, attribute):
    return lambda: [answer.is_present for answer in labeling_server[1].get_answers("Ann", attribute).values()]


def wait_for_screen(page):
    wait_until_idle(page)
    expect(page.locator("#work")).to_contain_class("settling")
    page.evaluate("new Promise((resolve) => new IntersectionObserver(resolve).observe(document.body))")
    page.clock.run_for(SETTLE_MS)


def expect_marks(page, *marks):
    for number, mark in enumerate(marks, 1):
        expect(page.get_by_label(f"Face {number}:")).to_have_attribute("data-mark", mark)


@pytest.fixture
def start_labeling(open_tab, labeling_server, attribute):
    def start(viewport=None):
        page = open_tab(labeling_server[0])
        if viewport:
            page.set_viewport_size(viewport)
        expect(page.locator("#labeller")).to_be_focused()
        page.keyboard.type(f"Ann\n{attribute}\n")
        wait_for_screen(page)
        return page

    return start


def test_label_page_saves_marks_and_shows_pending_labels(start_labeling, attribute, get_saved_marks):
    page = start_labeling()
    expect(page.locator("#question")).to_have_text(f"Which of these show {attribute}?")
    page.keyboard.type("yu")
    page.mouse.click(2, 400)  # Blank space, which takes the focus from the grid.
    for key in ("ArrowDown", "Space", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#grid button")).to_have_count(FACE_COUNT - 18)
    assert get_saved_marks() == [True, None, *[False] * 6, True, *[False] * 9]
    expect(page.locator("#answered")).to_contain_text("saved 18 answers")
    expect(page.locator("#meters li", has_text=attribute)).to_contain_text("2 more awaiting other labelers")


@pytest.mark.parametrize("control", ["keyboard", "button"])
def test_label_page_saves_one_screen_when_save_is_pressed_repeatedly(
    control, start_labeling, get_saved_marks
):
    page = start_labeling()
    page.keyboard.type("y")
    press_save = page.locator("#save").click if control == "button" else lambda: page.keyboard.press("Enter")
    if control == "button":
        page.locator("#save").dblclick()
    else:
        page.keyboard.type("\n\n")
    wait_for_screen(page)
    press_save()
    expect(page.locator("#status")).to_contain_text("Nothing is marked")
    assert len(get_saved_marks()) == 18
    page.click("#all-no")
    press_save()
    expect(page.locator("#question")).to_contain_text("No faces are left")
    assert get_saved_marks() == [True, *[False] * (FACE_COUNT - 1)]


def test_label_page_corrects_a_saved_screen_from_a_new_tab(start_labeling, get_saved_marks):
    first_tab = start_labeling()
    first_tab.keyboard.type("y\n")
    wait_for_screen(first_tab)
    page = start_labeling()
    page.click("#previous")
    wait_for_screen(page)
    expect_marks(page, "yes", "no")
    page.keyboard.type("ny\n")
    expect(page.locator("#screen")).to_have_value("")
    assert get_saved_marks() == [False, True, *[False] * 16]


def test_label_page_keeps_unsaved_marks_when_reloaded_or_left(start_labeling, attribute, get_saved_marks):
    page = start_labeling()
    page.keyboard.type("yu")
    page.reload()
    wait_for_screen(page)
    expect_marks(page, "yes", "cannot tell", "no")
    page.click("#change")
    page.keyboard.type("Bald\n")
    wait_for_screen(page)
    expect_marks(page, "no", "no")
    page.locator("#drafts button", has_text=attribute).click()
    expect_marks(page, "yes", "cannot tell", "no")
    page.keyboard.press("Enter")  # The page cannot distinguish this from a double press.
    wait_for_screen(page)
    assert get_saved_marks() == []
    page.keyboard.press("Enter")
    wait_for_screen(page)
    assert get_saved_marks() == [True, None, *[False] * 16]


@pytest.mark.parametrize("is_reloaded", [False, True])
def test_label_page_keeps_newer_answers_when_a_stale_tab_saves(is_reloaded, start_labeling, get_saved_marks):
    stale_tab, page = start_labeling(), start_labeling()
    stale_tab.keyboard.type("nny")
    page.keyboard.type("y\n")
    wait_for_screen(page)
    if is_reloaded:
        stale_tab.reload()
        wait_for_screen(stale_tab)
    stale_tab.keyboard.press("Enter")
    expect(stale_tab.locator("#status")).to_contain_text("Another tab saved these faces first")
    expect_marks(stale_tab, "yes", "no", "no")
    expect(stale_tab.locator(".conflict")).to_have_count(2)
    assert get_saved_marks() == [True, *[False] * 17]


def test_label_page_times_out_and_retries_when_a_save_stalls(start_labeling, get_saved_marks):
    page = start_labeling()
    stall_next_request(page, "**/api/labels")
    with page.expect_request("**/api/labels"):
        page.keyboard.type("y\n")
    expect(page.locator("#status")).to_have_text("Saving…")
    page.clock.run_for(SAVE_TIMEOUT_MS)
    expect(page.locator("#status")).to_contain_text("no reply within 10 seconds")
    assert get_saved_marks() == []
    page.click("#retry")
    wait_for_screen(page)
    assert get_saved_marks() == [True, *[False] * 17]


def test_label_page_saves_a_mark_changed_after_a_lost_reply(start_labeling, get_saved_marks):
    page = start_labeling()
    drop_next_reply(page, "**/api/labels")
    page.keyboard.type("y\n")
    expect(page.locator("#retry")).to_be_visible()
    assert get_saved_marks()[:2] == [True, False]
    page.keyboard.type("y\n")
    wait_for_screen(page)
    assert get_saved_marks() == [True, True, *[False] * 16]


def test_label_page_continues_when_reloaded_after_a_lost_reply(start_labeling, get_saved_marks):
    page = start_labeling()
    drop_next_reply(page, "**/api/labels")
    page.keyboard.type("y\n")
    expect(page.locator("#retry")).to_be_visible()
    page.reload()
    expect(page.locator("#grid button")).to_have_count(FACE_COUNT - 18)
    assert get_saved_marks() == [True, *[False] * 17]


def test_label_page_refuses_to_save_faces_below_the_viewport(start_labeling, get_saved_marks):
    page = start_labeling(PHONE_VIEWPORT)
    page.keyboard.type("y\n")
    expect(page.locator("#status")).to_contain_text("scroll through all the faces")
    assert get_saved_marks() == []
    page.evaluate("new Promise((resolve) => new IntersectionObserver(resolve).observe(document.body))")
    page.click("#save")
    wait_for_screen(page)
    assert len(get_saved_marks()) == 18
    assert get_page_width(page) <= PHONE_VIEWPORT["width"]


def test_label_page_removes_a_mistyped_attribute(start_labeling, labeling_server, attribute):
    page = start_labeling()
    page.get_by_label(f"Remove {attribute}").click()
    expect(page.locator("#start")).to_be_visible()
    assert attribute not in [progress.name for progress in labeling_server[1].get_progress()]


@pytest.fixture(scope="module")
def study_server(start_server, pairs_table, tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "study.sqlite"
    with start_server("study", pairs_table, "--answers", path) as (url, _):
        yield url, Study(path, read_pairs_table(pairs_table)[0], read_only=True)


@pytest.fixture
def participant():
    return uuid4().hex[:8]


@pytest.fixture
def get_judgments(study_server, participant):
    return lambda: sorted(
        row[3:] for row in study_server[1].list_judgments() if row.participant == participant
    )


@pytest.fixture
def start_study(open_tab, study_server, participant):
    def start():
        page = open_tab(study_server[0])
        page.set_viewport_size(PHONE_VIEWPORT)
        expect(page.locator("#participant")).to_be_focused()
        page.keyboard.type(f"{participant}\n")
        expect_answer_count(page, 0)
        return page

    return start


def expect_answer_count(page, count):
    expect(page.locator("#count")).to_contain_text(f": {count} answered")
    wait_until_idle(page)


def test_study_page_saves_one_answer_when_keys_are_doubled(start_study, get_judgments):
    page = start_study()
    for count, keys in enumerate(("3s44", "4sd2"), 1):
        assert "Person " not in page.content() and ".pgm" not in page.content()
        page.keyboard.type(keys)
        expect_answer_count(page, count)
    assert get_judgments() == [(False, 2), (True, 4)]


@pytest.mark.parametrize("is_reloaded", [False, True])
def test_study_page_saves_an_answer_changed_after_a_lost_reply(is_reloaded, start_study, get_judgments):
    page = start_study()
    button = page.get_by_role("button", name="Different people")
    expected_box = button.bounding_box()
    drop_next_reply(page, "**/api/answer")
    page.keyboard.type("s4")
    expect(page.locator("#retry")).to_be_visible()
    assert get_judgments() == [(True, 4)]
    assert button.bounding_box() == expected_box
    button.click()
    if is_reloaded:
        page.reload()
    else:
        page.keyboard.type("4")
    expect_answer_count(page, 1)
    assert get_judgments() == [(False, 4)]


def test_study_page_times_out_and_retries_when_a_save_stalls(start_study, get_judgments):
    page = start_study()
    stall_next_request(page, "**/api/answer")
    with page.expect_request("**/api/answer"):
        page.keyboard.type("d5")
    expect(page.locator("#status")).to_have_text("Saving…")
    page.clock.run_for(SAVE_TIMEOUT_MS)
    page.click("#retry")
    expect_answer_count(page, 1)
    assert get_judgments() == [(False, 5)]


def test_study_page_keeps_the_first_answer_when_a_stale_tab_answers(start_study, get_judgments):
    stale_tab, page = start_study(), start_study()
    page.keyboard.type("s4")
    expect_answer_count(page, 1)
    stale_tab.keyboard.type("d1")
    expect(stale_tab.locator("#status")).to_contain_text("another tab")
    assert get_judgments() == [(True, 4)]


def test_study_page_fits_a_phone_without_scrolling(start_study):
    page = start_study()
    boxes = [button.bounding_box() for button in page.locator("[data-confidence]").all()]
    [bottom] = {box["y"] + box["height"] for box in boxes}
    assert bottom <= PHONE_VIEWPORT["height"] and get_page_width(page) <= PHONE_VIEWPORT["width"]
