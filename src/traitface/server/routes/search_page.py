"""The routes of the page's search and photo views."""

import hmac
import secrets
from functools import partial

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from traitface.imaging.encoding import encode_data_uri, encode_jpeg, make_preview
from traitface.reporting.contact_sheet import encode_hit_thumbnail
from traitface.reporting.text import format_search_summary
from traitface.search.index import Hit, ReloadingIndex
from traitface.server.app import make_json_response, render_server_template
from traitface.server.errors import RequestError
from traitface.server.schemas import SearchRequest
from traitface.utils.parallel import map_in_threads

_THUMBNAIL_SIZE = 192
_PREVIEW_SIZE = 2000


class HitRegistry:
    """Opaque IDs for the hits that searches have returned, so that no route takes a file path."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes()
        self._hits: dict[str, Hit] = {}

    def register(self, hit: Hit) -> str:
        """A face always gets the same ID, so the registry grows no larger than the index."""
        identity = ascii((hit.path, hit.content_hash, hit.number)).encode()
        hit_id = hmac.digest(self._key, identity, "sha256")[:12].hex()
        self._hits[hit_id] = hit
        return hit_id

    def get(self, hit_id: str) -> Hit:
        if hit_id not in self._hits:
            raise RequestError(404, "not_found", "this link has expired; search again")
        return self._hits[hit_id]


def create_search_page_router(index: ReloadingIndex, registry: HitRegistry) -> APIRouter:
    """Create the routes that search `index` and serve the photographs of its hits."""
    router = APIRouter(prefix="/page")

    @router.get("/terms")
    def list_terms() -> Response:
        terms = index.get_current().list_query_words()
        return make_json_response(render_server_template("terms.html", terms=terms))

    @router.post("/hits")
    def search(form: SearchRequest) -> Response:
        current = index.get_current()
        # One extra hit shows whether another page follows.
        stop = form.offset + form.top
        all_hits = form.model_copy(update={"offset": 0, "top": stop + 1}).search(current)
        has_more, hits = len(all_hits) > stop, all_hits[form.offset : stop]
        thumbnails = map_in_threads(partial(encode_hit_thumbnail, size=_THUMBNAIL_SIZE), hits)
        entries = zip(hits, map(registry.register, hits), thumbnails, strict=True)
        return make_json_response(
            {
                "html": render_server_template("hits.html", hits=entries),
                "summary": format_search_summary(all_hits[:stop], len(current)),
                "has_more": has_more,
            }
        )

    @router.get("/hits/{hit_id}")
    def get_hit(hit_id: str) -> Response:
        hit = registry.get(hit_id)
        name, path = (text.encode(errors="replace").decode() for text in (hit.path.name, str(hit.path)))
        return make_json_response(
            {"name": name, "path": path, "box": hit.box.to_int_list(), "page": hit.page}
        )

    @router.get("/hits/{hit_id}/preview")
    def get_preview(hit_id: str) -> Response:
        image = registry.get(hit_id).read_image()
        preview = encode_data_uri(encode_jpeg(make_preview(image, _PREVIEW_SIZE)))
        return make_json_response({"preview": preview, "size": (image.width, image.height)})

    @router.get("/hits/{hit_id}/original")
    def get_original(hit_id: str) -> Response:
        hit = registry.get(hit_id)
        hit.check_file()
        return FileResponse(hit.path, media_type="application/octet-stream")

    return router
