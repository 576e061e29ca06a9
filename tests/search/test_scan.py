import json
import shutil

import pytest

from traitface import SettingError, build_index
from traitface.search.scan import DirectoryScan, normalize_exclude_pattern


def scan_files(root, names, patterns=()):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"x")
    return DirectoryScan(root, [normalize_exclude_pattern(text, root) for text in patterns], root / "index")


@pytest.mark.parametrize(
    "names",
    [
        ["@eaDir/a.jpg/SYNOPHOTO_THUMB_XL.jpg"],
        ["2020/#recycle/deleted.jpg"],
        ["$Recycle.Bin/S-1-5/$R1.jpg"],
        ["@Recently-Snapshot/a.jpg"],
        ["Catalog Previews.lrdata/0/a.jpg"],
        ["Photos Library.photoslibrary/resources/derivatives/a.jpeg"],
        ["cache/CACHEDIR.TAG", "cache/a.jpg"],
        ["thumbs/.immich", "thumbs/1/a.webp"],
    ],
)
def test_directory_scan_excludes_generated_directory(tmp_path, names):
    expected = {"a.jpg", "resources/b.jpg", "Photos Library.photoslibrary/originals/c.heic"}
    scan = scan_files(tmp_path, [*expected, *names])
    assert (set(scan.signatures), len(scan.excluded), scan.skipped) == (expected, 1, set())


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("private", {"private/a.jpg", "2020/private/b.png"}),
        ("private/", {"private/a.jpg", "2020/private/b.png"}),
        ("./private", {"private/a.jpg"}),
        ("{root}/private", {"private/a.jpg"}),
        ("2020/**", {"2020/private/b.png", "2020/c.PNG"}),
        ("*.png", {"2020/private/b.png", "2020/c.PNG"}),
        ("[2021] Rome", {"[2021] Rome/d.jpg"}),
        ("priv", set()),
    ],
)
def test_directory_scan_excludes_paths_that_match_pattern(tmp_path, pattern, expected):
    names = {"private/a.jpg", "2020/private/b.png", "2020/c.PNG", "[2021] Rome/d.jpg"}
    assert names - scan_files(tmp_path, names, [pattern.format(root=tmp_path)]).signatures.keys() == expected


@pytest.mark.parametrize("pattern", ["", "/", "./"])
def test_normalize_exclude_pattern_raises_when_pattern_is_empty(tmp_path, pattern):
    with pytest.raises(SettingError, match="exclude"):
        normalize_exclude_pattern(pattern, tmp_path)


def test_index_reports_skipped_files_by_extension(run_cli, small_directory):
    scan_files(small_directory, ["a.MOV", "b.mov", "c.xmp", "v1.0/README", "@eaDir/a.jpg"])
    command = ("index", small_directory, "--out", small_directory / "index")
    assert "Skipped 4 other files: 2 .mov, 1 without extension, 1 .xmp." in run_cli(*command).stderr
    report = json.loads(run_cli(*command, "--json").stdout)
    assert report["skipped"] == {".mov": 2, "": 1, ".xmp": 1}
    assert (report["other_files"], report["excluded"], report["photos"]) == (4, 1, 3)


def test_index_remembers_exclude_patterns_until_cleared(run_cli, small_directory, tmp_path):
    index = tmp_path / "index"
    shutil.copy(small_directory / "a.pgm", small_directory / "d.pgm")
    assert run_cli("index", small_directory, "--out", index, "--exclude", "a.*").exit_code == 0
    assert build_index(small_directory, index).photos == 3
    report = build_index(small_directory, index, exclude="b.*")
    assert (report.photos, report.removed, report.excluded) == (2, 1, 2)
    assert build_index(small_directory, index, clear_exclude=True).photos == 4


def test_directory_scan_skips_raw_file_only_when_jpeg_is_beside_it(tmp_path):
    expected = {"IMG_1.jpg", "IMG_2.CR2", "other/IMG_1.NEF"}
    scan = scan_files(tmp_path, [*expected, "img_1.CR2"])
    assert (set(scan.signatures), scan.count_skipped_by_extension()) == (expected, {".cr2": 1})
