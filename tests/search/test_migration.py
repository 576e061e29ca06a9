import json
import os
import shutil
from itertools import count
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.helpers import DATA_DIRECTORY, read_index_faces
from traitface import DataError, ModelError, build_index, load_model, open_index
from traitface.model import serialization
from traitface.search import builder, model_copy
from traitface.search.index import ReloadingIndex

OTHER_MODEL = DATA_DIRECTORY / "format-1"


@pytest.fixture
def released_index(hopper_image, composite_image, tmp_path):
    """The index that release 0.1.0 wrote with its `default` model, and its photographs in `photos`."""
    index = shutil.copytree(DATA_DIRECTORY / "released-index", tmp_path / "index")
    (tmp_path / "photos").mkdir()
    (shard,) = index.glob("*.parquet")
    table = pq.read_table(shard)
    metadata = json.loads(pq.read_metadata(shard).metadata[b"traitface"])
    for name, source in {"a.jpg": hopper_image, "b.png": composite_image}.items():
        status = Path(shutil.copy(source, tmp_path / "photos" / name)).stat()
        metadata["photos"][name] = [status.st_size, status.st_mtime_ns]
    pq.write_table(table.replace_schema_metadata({"traitface": json.dumps(metadata)}), shard)
    fields = json.loads((index / "_index.json").read_text()) | {"folder": str(tmp_path / "photos")}
    del fields["parts"], fields["checksum"]
    (index / "_index.json").write_text(json.dumps(fields))
    return index


@pytest.fixture
def other_index(small_directory, tmp_path):
    build_index(small_directory, tmp_path / "index", model=OTHER_MODEL)
    return tmp_path / "index"


def test_search_finds_builtin_model_by_fingerprint_when_its_name_has_new_weights(hopper_image, monkeypatch):
    def load_renamed_model(name, detector):
        return load_model({"default": OTHER_MODEL, "renamed": "default"}.get(name, name), detector)

    monkeypatch.setattr(model_copy, "BUILTIN_MODELS", (*serialization.BUILTIN_MODELS, "renamed"))
    monkeypatch.setattr(model_copy, "load_model", load_renamed_model)
    hits = open_index(DATA_DIRECTORY / "released-index").search(like=hopper_image)
    assert [(hit.path.name, hit.verdict, hit.status) for hit in hits] == [
        ("a.jpg", "same", "missing"),
        ("b.png", "different", "missing"),
    ]


def test_search_uses_model_copy_when_original_is_deleted(small_directory, tmp_path):
    model_directory = shutil.copytree(OTHER_MODEL, tmp_path / "model")
    build_index(small_directory, tmp_path / "index", model=model_directory)
    shutil.rmtree(model_directory)
    assert len(open_index(tmp_path / "index").search(like=small_directory / "a.pgm")) == 3
    assert build_index(small_directory, tmp_path / "index").unchanged == 3
    assert pq.read_table(tmp_path / "index").num_rows == 3
    next((tmp_path / "index").glob("_model-*/arrays.safetensors")).write_bytes(b"corrupt")
    with pytest.raises(ModelError, match=r"is not available.*arrays\.safetensors"):
        open_index(tmp_path / "index").search(like=small_directory / "a.pgm")
    assert build_index(small_directory, tmp_path / "index", model=OTHER_MODEL).unchanged == 3
    assert len(open_index(tmp_path / "index").search(like=small_directory / "a.pgm")) == 3
    assert len(list((tmp_path / "index").glob("_model-*"))) == 1


def test_build_index_upgrades_format_1_without_describing(released_index, hopper_image, tmp_path):
    expected_scores = [hit.score for hit in open_index(released_index).search(like=hopper_image)]
    (tmp_path / "photos/sub").mkdir()
    (tmp_path / "photos/b.png").rename(tmp_path / "photos/sub/b.png")
    report = build_index(tmp_path / "photos", released_index)
    assert (report.unchanged, report.moved, report.described) == (1, 1, 0)
    assert json.loads((released_index / "_index.json").read_text())["format"] == 2
    hits = open_index(released_index).search(like=hopper_image)
    assert [hit.score for hit in hits] == expected_scores and any(released_index.glob("_model-*"))
    assert all(hit.content_hash and hit.status == "current" for hit in hits)


def test_search_reports_changed_file_in_format_1(released_index, composite_image, hopper_image, tmp_path):
    shutil.copy(composite_image, tmp_path / "photos/a.jpg")
    assert [hit.status for hit in open_index(released_index).search(like=hopper_image)] == [
        "changed",
        "current",
    ]


def test_build_index_describes_format_1_files_again_when_they_may_be_swapped(
    released_index, small_directory, tmp_path
):
    (shard,) = released_index.glob("*.parquet")
    metadata = json.loads(pq.read_metadata(shard).metadata[b"traitface"])
    for name, source in {"a.jpg": "a.pgm", "b.png": "b.pgm"}.items():
        os.utime(shutil.copy(small_directory / source, tmp_path / "photos" / name), ns=(0, 0))
        metadata["photos"][name] = [(small_directory / source).stat().st_size, 0]
    pq.write_table(pq.read_table(shard).replace_schema_metadata({"traitface": json.dumps(metadata)}), shard)
    os.utime(shard, (1e9, 1e9))
    assert build_index(tmp_path / "photos", released_index).described == 2


def test_index_migrates_format_1_when_given_another_model(run_cli, released_index, hopper_image, tmp_path):
    reloading_index = ReloadingIndex(released_index, open_index(released_index).model)
    result = run_cli("index", tmp_path / "photos", "--out", released_index, "--model", OTHER_MODEL, "--json")
    assert json.loads(result.stdout)["described"] == 2
    index = reloading_index.get_current()
    assert index.model.fingerprint == load_model(OTHER_MODEL).fingerprint
    assert len(index.search(like=hopper_image)) == len(read_index_faces(released_index)) == 2
    assert sorted(path.name[:6] for path in released_index.glob("_*")) == ["_index", "_model", "_peopl"]


@pytest.mark.parametrize(
    ("modify", "expected_count"),
    [
        (lambda directory: (directory / "a.pgm").unlink(), "1 photograph "),
        (lambda directory: (directory / "a.pgm").write_bytes(b"corrupt"), "1 photograph "),
        (shutil.rmtree, "3 photographs"),
    ],
    ids=["deleted", "corrupt", "unmounted"],
)
def test_build_index_refuses_migration_when_photographs_are_lost(
    small_directory, other_index, default_model, modify, expected_count
):
    expected = read_index_faces(other_index)
    modify(small_directory)
    with pytest.raises(DataError, match=f"not migrated, because {expected_count}"):
        build_index(small_directory, other_index, model=default_model)
    assert read_index_faces(other_index) == expected and len(open_index(other_index)) == 3


def test_build_index_migrates_when_photographs_are_moved_or_excluded(
    small_directory, other_index, default_model
):
    (small_directory / "a.pgm").rename(small_directory / "d.pgm")
    report = build_index(small_directory, other_index, model=default_model, exclude=["b.pgm"])
    assert (report.described, report.removed, report.faces) == (2, 1, 2)


def test_open_index_finds_every_face_when_migration_is_interrupted_at_any_step(
    small_directory, other_index, tmp_path
):
    new_model = load_model(DATA_DIRECTORY / "format-1-embedding")
    probe = small_directory / "a.pgm"
    fingerprints = set()
    for step in count():
        index, operation_numbers = shutil.copytree(other_index, tmp_path / f"step-{step}"), count()

        def wrap(operation, step=step, operation_numbers=operation_numbers):
            def run_or_interrupt(*arguments, **options):
                if next(operation_numbers) == step:
                    raise KeyboardInterrupt
                return operation(*arguments, **options)

            return run_or_interrupt

        with pytest.MonkeyPatch.context() as patch:
            for name in ("rename", "replace", "unlink"):
                patch.setattr(Path, name, wrap(getattr(Path, name)))
            patch.setattr(builder, "remove_unused_model_copies", wrap(builder.remove_unused_model_copies))
            try:
                build_index(small_directory, index, model=new_model)
                break
            except KeyboardInterrupt:
                pass
        assert len(open_index(index).search(like=probe)) == 3
        fingerprints.add(open_index(index).manifest.fingerprint)
        assert build_index(small_directory, index, model=new_model).faces == len(read_index_faces(index)) == 3
        assert len(list(index.glob("_*"))) == 3  # the manifest, the model and the people
    assert len(fingerprints) == 2
