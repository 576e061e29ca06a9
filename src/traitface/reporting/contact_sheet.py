"""Search results as a contact sheet."""

from collections.abc import Sequence

from markupsafe import Markup

from traitface.errors import PhotoError
from traitface.reporting.html import render_template
from traitface.reporting.thumbnails import encode_face_thumbnail
from traitface.search.index import Hit
from traitface.utils.parallel import map_in_threads

_THUMBNAIL_SIZE = 160


def render_contact_sheet_page(hits: Sequence[Hit], title: str, gallery_size: int, offset: int = 0) -> str:
    """Return a self-contained HTML page. `offset` is the number of hits on earlier pages."""
    body = render_contact_sheet_section(hits, gallery_size, offset)
    return render_template("sheet.html", title=title, body=body)


def render_contact_sheet_section(hits: Sequence[Hit], gallery_size: int, offset: int = 0) -> Markup:
    """Return the summary line and the grid of thumbnails as an HTML fragment."""
    thumbnails = list(map_in_threads(encode_hit_thumbnail, hits))
    return render_template(
        "sheet_section.html", hits=hits, thumbnails=thumbnails, gallery_size=gallery_size, offset=offset
    )


def encode_hit_thumbnail(hit: Hit, size: int = _THUMBNAIL_SIZE) -> str | None:
    """Return a JPEG data URI of the face, or None if its file is changed, missing or unreadable."""
    try:
        return encode_face_thumbnail(hit.read_image(), hit.box, size)
    except PhotoError:
        return None
