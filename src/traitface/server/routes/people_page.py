"""The routes of the page's people view."""

import threading
from functools import lru_cache
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Response

from traitface.alignment.crops import AlignedFace, align_face
from traitface.detection.hints import detect_face_in_box
from traitface.errors import NoFaceError, SettingError
from traitface.model.model import Model
from traitface.people.catalog import People
from traitface.people.faces import PersonFace
from traitface.reporting.contact_sheet import encode_hit_thumbnail
from traitface.reporting.html import render_comparison_section
from traitface.search.index import Index, ReloadingIndex
from traitface.server.app import make_json_response, render_server_template
from traitface.server.routes.search_page import HitRegistry
from traitface.utils.parallel import map_in_threads
from traitface.verification.results import SelectedFace

PAGE_SIZE = 48
UNASSIGNED_ID = 0

_THUMBNAIL_SIZE = 192
_MAX_SUGGESTION_COUNT = 2000

type _PageNumber = Annotated[int, Query(ge=1, le=10**9)]
type _Id = Annotated[int, Body(embed=True)]
type _Text = Annotated[str, Body(embed=True, max_length=1000)]


def create_people_page_router(index: ReloadingIndex, registry: HitRegistry) -> APIRouter:
    """Create the routes that show and edit the people of `index`. Photographs are served by `registry` ID."""
    router, lock = APIRouter(prefix="/page/people"), threading.Lock()
    open_people = lru_cache(1)(People)

    def get_people() -> People:
        current: Index = index.get_current()
        with lock:
            return open_people(current)

    def render_view(people: People, template: str, **values: Any) -> Response:
        names = [person.name for person in people.list_people() if person.name][:_MAX_SUGGESTION_COUNT]
        html = render_server_template(
            template, get_hit_id=lambda face: registry.register(face.to_hit()), **values
        )
        return make_json_response({"html": html, "last_change": people.get_last_change(), "names": names})

    @router.get("")
    def list_people(page: _PageNumber = 1) -> Response:
        people = get_people()
        all_people = people.list_people()
        page, page_count, offset = _compute_paging(page, len(all_people))
        entries = [
            (person, people.get_typical_face(person.id)) for person in all_people[offset : offset + PAGE_SIZE]
        ]
        counts = {"person_count": len(all_people), "unassigned_count": people.count_unassigned_faces()}
        return render_view(
            people, "people_grid.html", entries=entries, page=page, page_count=page_count, **counts
        )

    @router.get("/faces")
    def list_faces(person: int, page: _PageNumber = 1) -> Response:
        people = get_people()
        found = None if person == UNASSIGNED_ID else people.get_person(person)
        count = found.face_count if found else people.count_unassigned_faces()
        page, page_count, offset = _compute_paging(page, count)
        faces = people.list_faces(person or None, doubtful_first=True, offset=offset, limit=PAGE_SIZE)
        return render_view(
            people,
            "people_faces.html",
            person=found,
            faces=faces,
            count=count,
            page=page,
            page_count=page_count,
        )

    @router.get("/explanation")
    def explain_assignment(face: int) -> Response:
        people = get_people()
        first, second, model = people.get_face(face), people.find_closest_face(face), people.index.model
        if second is None:
            raise SettingError("this face's person has no other face to compare it with")
        result = model.compare_faces(_align_face(first, model), _align_face(second, model))
        section = render_comparison_section(result, model, (first.path.name, second.path.name))
        return render_view(people, "people_explanation.html", section=section, faces=(first, second))

    @router.post("/thumbnails")
    def get_thumbnails(hit_ids: Annotated[list[str], Body(max_length=PAGE_SIZE)]) -> Response:
        hits = map(registry.get, hit_ids)
        return make_json_response(
            list(map_in_threads(lambda hit: encode_hit_thumbnail(hit, _THUMBNAIL_SIZE), list(hits)))
        )

    @router.post("/cluster")
    def cluster_faces() -> None:
        get_people().cluster()

    @router.post("/name")
    def name_person(person: _Id, name: _Text) -> None:
        get_people().set_name(person, name.strip() or None)

    @router.post("/merge")
    def merge_people(person: _Id, target: _Text) -> int:
        return get_people().merge(target, person).id

    @router.post("/assign")
    def assign_face(face: _Id, target: _Text) -> None:
        get_people().assign(target.strip() or None, [face])

    @router.post("/unassign")
    def unassign_face(person: _Id, face: _Id) -> None:
        get_people().unassign(person, [face])

    @router.post("/undo")
    def undo_change() -> None:
        get_people().undo()

    @router.post("/forget")
    def forget_person(person: _Id) -> None:
        People(index.get_current().path).forget(person)  # its own object, since `forget` reloads the faces

    return router


def _compute_paging(page: int, item_count: int) -> tuple[int, int, int]:
    """Return the nearest existing page number, the number of pages, and the page's offset."""
    page_count = max(-(-item_count // PAGE_SIZE), 1)
    return min(page, page_count), page_count, (min(page, page_count) - 1) * PAGE_SIZE


def _align_face(face: PersonFace, model: Model) -> tuple[SelectedFace, AlignedFace]:
    image = face.to_hit().read_image()
    if not (detections := detect_face_in_box(image, model.detector, face.box)):
        raise NoFaceError.for_image(face.path.name)
    aligned = align_face(image, detections[0])
    return SelectedFace.from_detection(image, detections[0], aligned.pixels), aligned
