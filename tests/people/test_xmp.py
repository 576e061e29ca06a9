import json
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import traitface
from traitface import DataError
from traitface.detection.types import Box
from traitface.imaging.metadata import ImageGeometry
from traitface.people.xmp import XmpDocument

requires_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs ExifTool on the PATH")

GEOMETRY = ImageGeometry(300, 200, 1)
# The transposition that turns an upright image into the stored one.
TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
FOREIGN_SIDECAR = """<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4" xmp:Label="a&#10;b"
 xmlns:r="http://www.metadataworkinggroup.com/schemas/regions/" xmlns:a="http://ns.adobe.com/xmp/sType/Area#">
<!-- a comment --><r:Regions rdf:parseType="Resource"><r:RegionList><rdf:Bag>
<rdf:li><rdf:Description r:Name="Rex" r:Type="Pet">
<r:Area a:x="0.5" a:y="0.5" a:w="0.7" a:h="0.7"/></rdf:Description></rdf:li>
<rdf:li><rdf:Description r:Name="Bob" r:Type="Face">
<r:Area a:x="0.5" a:y="0.55" a:w="0.8" a:h="0.8"/></rdf:Description></rdf:li>
</rdf:Bag></r:RegionList></r:Regions></rdf:Description></rdf:RDF></x:xmpmeta>
<?xpacket end="w"?>"""


def run_exiftool(*arguments):
    return subprocess.run(["exiftool", *map(str, arguments)], capture_output=True, check=True).stdout


def orient_image(image, orientation):
    return image.transpose(TRANSPOSE_BY_ORIENTATION[orientation]) if orientation > 1 else image


def compute_stored_area(box, orientation):
    mask = Image.new("L", GEOMETRY[:2])
    mask.paste(255, (box.x, box.y, box.x + box.width, box.y + box.height))
    mask = orient_image(mask, orientation)
    left, top, right, bottom = np.divide(mask.getbbox(), mask.size * 2)
    return {"X": (left + right) / 2, "Y": (top + bottom) / 2, "W": right - left, "H": bottom - top}


@pytest.fixture
def oriented_photos(images_by_identity, tmp_path):
    """Map each path to its orientation. The face is off center on both axes."""
    (tmp_path / "photos").mkdir()
    cases = [*((orientation, "jpg") for orientation in range(1, 9)), (6, "png"), (8, "tif"), (5, "webp")]
    orientations = {}
    for (orientation, suffix), paths in zip(cases, images_by_identity.values(), strict=False):
        image, exif = Image.new("RGB", GEOMETRY[:2], "gray"), Image.Exif()
        image.paste(Image.open(paths[0]), (15, 5))
        exif[0x0112] = orientation
        path = tmp_path / "photos" / f"{orientation}{suffix}.{suffix}"
        orient_image(image, orientation).save(path, exif=exif)
        orientations[path] = orientation
    return orientations


@requires_exiftool
def test_exiftool_reads_export_in_all_orientations(oriented_photos, tmp_path):
    contents = [path.read_bytes() for path in oriented_photos]
    traitface.build_index(tmp_path / "photos", tmp_path / "index")
    people = traitface.open_people(tmp_path / "index")
    for path in oriented_photos:
        people.assign(f'Zoë <b>&"{path.stem}', [people.find_face(path).id])
    assert traitface.export_xmp(people).written == len(oriented_photos)
    results = json.loads(
        run_exiftool(
            "-json", "-struct", "-validate", "-RegionInfo", *(f"{path}.xmp" for path in oriented_photos)
        )
    )
    for (path, orientation), result in zip(oriented_photos.items(), results, strict=True):
        (region,), dimensions = (
            result["RegionInfo"]["RegionList"],
            result["RegionInfo"]["AppliedToDimensions"],
        )
        assert (result["Validate"], region["Type"], region["Name"]) == ("OK", "Face", f'Zoë <b>&"{path.stem}')
        assert (dimensions["W"], dimensions["H"]) == ((200, 300) if orientation > 4 else (300, 200))
        expected = compute_stored_area(people.find_face(path).box, orientation)
        assert {key: region["Area"][key] for key in "XYWH"} == pytest.approx(expected, abs=1e-5)
    assert [path.read_bytes() for path in oriented_photos] == contents
    assert traitface.export_xmp(people).unchanged == len(oriented_photos)


@requires_exiftool
@pytest.mark.parametrize("target", ["{}", "{}.xmp"])
def test_index_imports_exiftool_regions_in_all_orientations(oriented_photos, tmp_path, target):
    arguments = []
    for path, orientation in oriented_photos.items():
        area = ",".join(
            f"{key}={value}" for key, value in compute_stored_area(Box(20, 20, 82, 92), orientation).items()
        )
        region = f"{{Area={{{area},Unit=normalized}},Name=N{path.stem},Type=Face}}"
        arguments += [
            f"-RegionInfo={{RegionList=[{region}]}}",
            "-overwrite_original",
            target.format(path),
            "-execute",
        ]
    run_exiftool(*arguments[:-1])
    assert traitface.build_index(tmp_path / "photos", tmp_path / "index").imported_names == len(
        oriented_photos
    )
    people = traitface.open_people(tmp_path / "index")
    assert [people.list_faces(f"N{path.stem}")[0].path for path in oriented_photos] == list(oriented_photos)


def test_foreign_sidecar_is_imported_once_and_keeps_its_content(people, archive_directory):
    sidecar = archive_directory / "photos/b/0.xmp"
    sidecar.write_text(FOREIGN_SIDECAR)
    assert traitface.build_index(archive_directory / "photos", people.path).imported_names == 1
    assert people.get_person("Bob").face_count > 1  # the name goes to the face's unnamed cluster
    people.undo()
    traitface.export_xmp(people)
    assert sidecar.read_text() == FOREIGN_SIDECAR
    people.assign("Ann", [people.find_face("b/0.pgm").id])
    sidecar.touch()
    assert traitface.build_index(archive_directory / "photos", people.path).imported_names == 0
    traitface.export_xmp(people)
    content = sidecar.read_text()
    assert (
        ">Ann<" in content
        and "Bob" not in content
        and not (archive_directory / "photos/b/0.pgm.xmp").exists()
    )
    assert all(
        text in content
        for text in ('xmp:Rating="4"', "a&#10;b", "<!-- a comment -->", "Rex", "<?xpacket end")
    )


def test_export_follows_corrections_and_keeps_names_changed_elsewhere(people, archive_directory):
    traitface.export_xmp(people)
    assert traitface.build_index(archive_directory / "photos", people.path).imported_names == 0
    rejected, edited, renamed = (face.path for face in people.list_faces("Ann")[:3])
    people.unassign("Ann", [people.find_face(rejected).id])
    people.set_name("Ann", "Anne")
    rejected, edited, renamed = (path.with_suffix(".pgm.xmp") for path in (rejected, edited, renamed))
    edited.write_text(edited.read_text().replace(">Ann<", ">Eve<"))
    assert list(traitface.export_xmp(people).bad) == [str(edited)]
    assert (
        "Ann" not in rejected.read_text()
        and ">Eve<" in edited.read_text()
        and ">Anne<" in renamed.read_text()
    )
    assert traitface.build_index(archive_directory / "photos", people.path).imported_names == 1
    assert people.get_person("Eve").face_count == 1


def test_invalid_sidecar_is_reported_and_unchanged(run_cli, people, archive_directory):
    sidecar = archive_directory / "photos/a/0.pgm.xmp"
    sidecar.write_text(FOREIGN_SIDECAR[:-200])
    assert "invalid XMP" in traitface.build_index(archive_directory / "photos", people.path).bad[str(sidecar)]
    result = run_cli("people", "export-xmp", people.path)
    assert result.exit_code == 2 and f"{sidecar}: invalid XMP" in result.stderr
    assert sidecar.read_text() == FOREIGN_SIDECAR[:-200]


@pytest.mark.parametrize("content", [b"<a/>", b"\xff", b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'])
def test_document_refuses_invalid_content(content):
    with pytest.raises(DataError, match=r"a\.xmp: invalid XMP"):
        XmpDocument(content, GEOMETRY, "a.xmp")


@given(
    st.text(min_size=1).filter(lambda name: name.isprintable() and name == name.strip()), st.integers(1, 8)
)
def test_document_returns_written_region_when_reparsed(name, orientation):
    geometry = GEOMETRY._replace(orientation=orientation)
    document = XmpDocument(None, geometry, "")
    document.add_face_region(name, Box(10, 20, 30, 50))
    (region,) = XmpDocument(document.to_bytes(), geometry, "").list_face_regions()
    assert (region.name, region.box) == (name, pytest.approx((10, 20, 30, 50), abs=0.01))
