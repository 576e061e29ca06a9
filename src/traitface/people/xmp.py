"""Metadata Working Group (MWG) face regions in an XMP document.

A region's area is its center and size, as fractions of the stored image, before EXIF orientation.
"""

import math
from dataclasses import dataclass
from xml.dom.minidom import Element
from xml.parsers.expat import ExpatError

from defusedxml.minidom import parseString

from traitface.detection.types import Box
from traitface.errors import DataError, format_error
from traitface.imaging.metadata import ImageGeometry

MAX_XMP_BYTES = 16_000_000
REGIONS_NAMESPACE = "http://www.metadataworkinggroup.com/schemas/regions/"

_NAMESPACE_BY_PREFIX = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "mwg-rs": REGIONS_NAMESPACE,
    "stArea": "http://ns.adobe.com/xmp/sType/Area#",
    "stDim": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
}
_EMPTY_DOCUMENT = (
    f'<x:xmpmeta xmlns:x="adobe:ns:meta/">\n<rdf:RDF xmlns:rdf="{_NAMESPACE_BY_PREFIX["rdf"]}">\n'
    "</rdf:RDF>\n</x:xmpmeta>"
).encode()
_MIRRORED_X, _MIRRORED_Y = (2, 3, 6, 7), (3, 4, 7, 8)  # orientations; the axes are the upright image's


@dataclass(frozen=True, eq=False)
class FaceRegion:
    """A region of type "Face". `name` is empty if it has none, and `box` is in upright pixels."""

    name: str
    box: Box
    item: Element


class XmpDocument:
    """An XMP packet whose face regions can be edited. All its other content is preserved.

    Raises:
        DataError: `content` is not XMP, has a document type declaration, or is too large.
    """

    def __init__(self, content: bytes | None, geometry: ImageGeometry, source: str) -> None:
        self._geometry = geometry
        try:
            if content and len(content) > MAX_XMP_BYTES:
                raise ValueError(f"it is larger than {MAX_XMP_BYTES:,} bytes")
            content = content or _EMPTY_DOCUMENT
            self._document = parseString(
                content if b"\0" in content[:4] else content.rstrip(b"\0"), forbid_dtd=True
            )
            if not (roots := self._document.getElementsByTagNameNS(*_split_name("rdf:RDF"))):
                raise ValueError("it has no rdf:RDF element")
        except (ExpatError, ValueError, LookupError, RecursionError) as error:
            raise DataError(f"invalid XMP: {format_error(error)}", source=source) from error
        self._root: Element = roots[0]

    def list_face_regions(self) -> list[FaceRegion]:
        """Return the face regions that have a valid rectangular area."""
        regions = []
        for item in _find_children(self._find_region_bag(), "rdf:li"):
            area = _find_field(item, "mwg-rs:Area")
            if area and _read_text(item, "mwg-rs:Type") in ("Face", ""):
                try:
                    x, y, width, height = values = [
                        float(_read_text(area, f"stArea:{key}")) for key in "xywh"
                    ]
                except ValueError:
                    continue
                if all(map(math.isfinite, values)) and min(width, height) > 0:
                    box = convert_area_to_box((x, y, width, height), self._geometry)
                    regions.append(FaceRegion(_read_text(item, "mwg-rs:Name"), box, item))
        return regions

    def add_face_region(self, name: str, box: Box) -> None:
        item = _append_struct(self._find_region_bag() or self._create_region_bag(), "rdf:li")
        _append_element(item, "mwg-rs:Name", name)
        _append_element(item, "mwg-rs:Type", "Face")
        area = _append_struct(item, "mwg-rs:Area")
        for key, value in zip("xywh", convert_box_to_area(box, self._geometry), strict=True):
            _append_element(area, f"stArea:{key}", f"{value:.6f}")
        _append_element(area, "stArea:unit", "normalized")

    def rename_region(self, region: FaceRegion, name: str) -> None:
        struct = _get_struct(region.item)
        if struct.hasAttributeNS(REGIONS_NAMESPACE, "Name"):
            struct.removeAttributeNS(REGIONS_NAMESPACE, "Name")
        for element in _find_children(struct, "mwg-rs:Name"):
            struct.removeChild(element)
        _append_element(struct, "mwg-rs:Name", name)

    def remove_region(self, region: FaceRegion) -> None:
        if parent := region.item.parentNode:
            parent.removeChild(region.item)

    def to_bytes(self) -> bytes:
        return b"\n".join(node.toxml("utf-8") for node in self._document.childNodes) + b"\n"

    def _find_regions(self) -> Element | None:
        descriptions = _find_children(self._root, "rdf:Description")
        return next(filter(None, (_find_field(item, "mwg-rs:Regions") for item in descriptions)), None)

    def _find_region_bag(self) -> Element | None:
        region_list = _find_field(self._find_regions(), "mwg-rs:RegionList")
        return next(
            iter(_find_children(region_list, "rdf:Bag") + _find_children(region_list, "rdf:Seq")), None
        )

    def _create_region_bag(self) -> Element:
        if not (regions := self._find_regions()):
            first = next(iter(_find_children(self._root, "rdf:Description")), None)
            description = _append_element(self._root, "rdf:Description")
            about = first.getAttributeNS(*_split_name("rdf:about")) if first else ""
            description.setAttributeNS(
                _NAMESPACE_BY_PREFIX["rdf"], "rdf:about", about
            )  # equal in all descriptions
            for prefix in _NAMESPACE_BY_PREFIX:
                _declare_prefix(description, prefix)
            regions = _append_struct(description, "mwg-rs:Regions")
            width, height, orientation = self._geometry
            dimensions = _append_struct(regions, "mwg-rs:AppliedToDimensions")
            for key, value in zip("wh", (height, width) if orientation > 4 else (width, height), strict=True):
                _append_element(dimensions, f"stDim:{key}", str(value))
            _append_element(dimensions, "stDim:unit", "pixel")
        elif _get_struct(regions) is regions:
            _declare_prefix(regions, "rdf")
            regions.setAttributeNS(_NAMESPACE_BY_PREFIX["rdf"], "rdf:parseType", "Resource")
        region_list = _find_field(regions, "mwg-rs:RegionList") or _append_element(
            _get_struct(regions), "mwg-rs:RegionList"
        )
        return _append_element(region_list, "rdf:Bag")


def convert_box_to_area(box: Box, geometry: ImageGeometry) -> tuple[float, float, float, float]:
    """Return the (x, y, w, h) of the part of an upright `box` that lies inside the image."""
    left, right = (min(max(x / geometry.width, 0), 1) for x in (box.x, box.x + box.width))
    top, bottom = (min(max(y / geometry.height, 0), 1) for y in (box.y, box.y + box.height))
    x, y = _mirror_center((left + right) / 2, (top + bottom) / 2, geometry.orientation)
    return (
        (y, x, bottom - top, right - left) if geometry.orientation > 4 else (x, y, right - left, bottom - top)
    )


def convert_area_to_box(area: tuple[float, float, float, float], geometry: ImageGeometry) -> Box:
    x, y, width, height = (area[1], area[0], area[3], area[2]) if geometry.orientation > 4 else area
    x, y = _mirror_center(x, y, geometry.orientation)
    scale_x, scale_y = geometry.width, geometry.height
    return Box((x - width / 2) * scale_x, (y - height / 2) * scale_y, width * scale_x, height * scale_y)


def _mirror_center(x: float, y: float, orientation: int) -> tuple[float, float]:
    return 1 - x if orientation in _MIRRORED_X else x, 1 - y if orientation in _MIRRORED_Y else y


def _split_name(name: str) -> tuple[str, str]:
    prefix, local_name = name.split(":")
    return _NAMESPACE_BY_PREFIX[prefix], local_name


def _find_children(parent: Element | None, name: str) -> list[Element]:
    nodes = parent.childNodes if parent else ()
    return [
        node
        for node in nodes
        if isinstance(node, Element) and (node.namespaceURI, node.localName) == _split_name(name)
    ]


def _get_struct(element: Element) -> Element:
    """Return the element that holds a structure's fields: RDF allows a nested rdf:Description."""
    return next(iter(_find_children(element, "rdf:Description")), element)


def _find_field(struct: Element | None, name: str) -> Element | None:
    return next(iter(_find_children(struct and _get_struct(struct), name)), None)


def _read_text(struct: Element, name: str) -> str:
    """Return a simple field, which RDF allows as an attribute or as an element."""
    if element := _find_field(struct, name):
        return "".join(
            node.nodeValue or "" for node in element.childNodes if node.nodeType != node.COMMENT_NODE
        ).strip()
    return _get_struct(struct).getAttributeNS(*_split_name(name)).strip()


def _declare_prefix(element: Element, prefix: str) -> None:
    scope: object = element
    while isinstance(scope, Element) and not scope.hasAttribute(f"xmlns:{prefix}"):
        scope = scope.parentNode
    if (
        not isinstance(scope, Element)
        or scope.getAttribute(f"xmlns:{prefix}") != _NAMESPACE_BY_PREFIX[prefix]
    ):
        element.setAttribute(f"xmlns:{prefix}", _NAMESPACE_BY_PREFIX[prefix])


def _append_element(parent: Element, name: str, text: str = "") -> Element:
    document = parent.ownerDocument
    assert document is not None
    element = document.createElementNS(_split_name(name)[0], name)
    parent.appendChild(element)
    parent.appendChild(document.createTextNode("\n"))
    element.appendChild(document.createTextNode(text or "\n"))
    _declare_prefix(element, name.partition(":")[0])
    return element


def _append_struct(parent: Element, name: str) -> Element:
    element = _append_element(parent, name)
    _declare_prefix(element, "rdf")
    element.setAttributeNS(_NAMESPACE_BY_PREFIX["rdf"], "rdf:parseType", "Resource")
    return element
