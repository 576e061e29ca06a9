import pytest
from playwright.sync_api import expect

import traitface
from tests.people.conftest import read_state
from tests.server.conftest import browser, page  # noqa: F401
from tests.server.helpers import make_sign_in_url, open_client, open_test_client
from traitface.search.index import ReloadingIndex
from traitface.server.routes import people_page
from traitface.server.routes.search_page import HitRegistry

MARKUP_NAME = "<img src=x onerror=alert(1)> Zoë"


@pytest.fixture
def client(people):
    index = ReloadingIndex(people.path, people.index.model)
    return open_test_client(people_page.create_people_page_router(index, HitRegistry()))


def test_people_routes_list_each_face_once_across_pages(client, people, monkeypatch):
    monkeypatch.setattr(people_page, "PAGE_SIZE", 4)
    person = people.get_person("Ann")
    pages = [
        client.get(f"/page/people/faces?person={person.id}&page={number}").json()["html"]
        for number in (1, 2, 99)
    ]
    assert all("".join(pages[:2]).count(f'data-face="{face.id}"') == 1 for face in people.list_faces("Ann"))
    assert pages[2] == pages[1]


@pytest.mark.parametrize(
    ("action", "body"),
    [
        ("name", {"person": 10**30, "name": "Bob"}),
        ("name", {"person": 1, "name": "\x00"}),
        ("merge", {"person": 1, "target": "Nobody"}),
        ("assign", {"face": 10**30, "target": "Ann"}),
        ("unassign", {"person": 1}),
        ("forget", {"person": -1}),
    ],
)
def test_people_routes_change_nothing_when_request_is_invalid(client, people, action, body):
    before = read_state(people.path)
    assert client.post(f"/page/people/{action}", json=body).status_code == 422
    assert read_state(people.path) == before


def test_people_page_names_corrects_and_explains_by_keyboard(page, start_server, people):  # noqa: F811
    with start_server("serve", "--index", people.path) as (url, _):
        assert open_client(url, {}).get("/page/people").status_code == 401
        page.goto(make_sign_in_url(url))
        page.get_by_role("link", name="People").click()
        tiles, undo = page.locator(".tile"), page.locator("#people-undo")
        expect(tiles.first).to_be_focused()
        page.keyboard.press("ArrowRight")
        page.keyboard.press("r")
        page.keyboard.type(f"{MARKUP_NAME}\n")
        expect(tiles.nth(1)).to_contain_text(MARKUP_NAME)
        page.keyboard.press("Enter")
        expect(page.locator("#people-view h1")).to_have_text(MARKUP_NAME)
        count = people.get_person(MARKUP_NAME).face_count
        expect(tiles.locator("img")).to_have_count(count)
        page.keyboard.press("n")
        expect(tiles).to_have_count(count - 1)
        page.keyboard.press("u")
        expect(tiles).to_have_count(count)
        page.keyboard.press("y")
        expect(undo).to_contain_text("assign 1 face")
        page.keyboard.press("ArrowRight")
        page.keyboard.press("w")
        expect(page.locator("#people-view .verdict")).to_be_visible()
        page.go_back()
        expect(tiles.nth(1)).to_be_focused()
        page.reload()
        expect(tiles.nth(1)).to_be_focused()
        page.keyboard.press("Enter")
        expect(page.locator("#photo-preview span")).to_be_visible()
        page.go_back()
        expect(page.locator("#people-status")).to_be_empty()
        page.keyboard.press("m")
        page.keyboard.type("Carol\n")
        expect(tiles).to_have_count(count - 1)
        assert people.get_person("Carol").face_count == 1
        page.keyboard.press("g")
        page.keyboard.type("carol\n")
        expect(page.locator("#people-view h1")).to_have_text("Carol")
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Forget").click()
        expect(page.locator("#people-view h1")).to_have_text("People")
        expect(tiles.first).to_be_visible()
        assert len(traitface.open_index(people.path)) == 18 - count
