import json
import shutil

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.helpers import read_index_faces
from traitface import DataError, build_index, open_index


def corrupt_field(fields, key, position, value):
    """Replace a field, or one element of a list. `value` may also be "drop" or "repeat"."""
    items = fields[key]
    if isinstance(items, list) and items:
        position %= len(items)
        replacement = {"drop": [], "repeat": [items[position - 1]]}.get(value, [value])
        return {**fields, key: [*items[:position], *replacement, *items[position + 1 :]]}
    other_fields = {name: item for name, item in fields.items() if name != key}
    return other_fields if value == "drop" else {**other_fields, key: value}


def copy_without_model(index, tmp_path_factory):
    return shutil.copytree(
        index, tmp_path_factory.mktemp("copy") / "index", ignore=shutil.ignore_patterns("_model*")
    )


def test_open_index_raises_until_missing_shard_is_rebuilt(image_directory, index_copy):
    shard = next(index_copy.glob("*.parquet"))
    shard.unlink()
    with pytest.raises(DataError, match=f"{shard.name}: is missing"):
        open_index(index_copy)
    build_index(image_directory, index_copy)
    assert len(open_index(index_copy)) == 34


def test_index_has_no_duplicate_rows_when_shard_is_copied(image_directory, index_directory, index_copy):
    shard = next(index_copy.glob("*.parquet"))
    duplicate = shutil.copy(shard, shard.with_stem(f"{shard.stem} (conflicted copy)"))
    assert len(open_index(index_copy)) == 34
    with pytest.raises(DataError, match=r"\(conflicted copy\)\.parquet: is a copy"):
        build_index(image_directory, index_copy)
    duplicate.rename(shard.with_stem(f"faces-{'f' * 16}"))
    with pytest.raises(DataError, match="is unfinished"):
        open_index(index_copy)
    assert build_index(image_directory, index_copy).described == 0
    assert read_index_faces(index_copy) == read_index_faces(index_directory) and shard.exists()


@given(st.data(), st.integers(0, 999), st.sampled_from(["drop", "repeat", "Bald", "", None, 7]))
def test_open_index_names_manifest_when_any_field_is_changed(
    index_directory, tmp_path_factory, data, position, value
):
    path = copy_without_model(index_directory, tmp_path_factory) / "_index.json"
    fields = json.loads(path.read_text())
    corrupted = corrupt_field(fields, data.draw(st.sampled_from(list(fields))), position, value)
    assume(corrupted != fields)
    path.write_text(json.dumps(corrupted))
    with pytest.raises(DataError, match=r"^\S*_index\.json: .*$"):
        open_index(path.parent)


@pytest.mark.parametrize(
    ("key", "value"), [("similes", "repeat"), ("similes", "drop"), ("attributes", "drop")]
)
def test_search_raises_when_manifest_without_checksum_has_wrong_traits(index_copy, hopper_image, key, value):
    path = index_copy / "_index.json"
    fields = json.loads(path.read_text())
    del fields["parts"], fields["checksum"]
    path.write_text(json.dumps(corrupt_field(fields, key, 3, value)))
    with pytest.raises(DataError, match=r"_index\.json"):
        open_index(index_copy).search(like=hopper_image)


def test_open_index_asks_for_upgrade_when_format_is_newer(index_copy):
    path = index_copy / "_index.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "format": 99}))
    with pytest.raises(DataError, match=r"format 99.*upgrade"):
        open_index(index_copy)


@given(st.sampled_from(["_index.json", "*.parquet"]), st.floats(0, 0.999), st.binary(max_size=3))
def test_open_index_succeeds_or_names_file_when_bytes_are_corrupt(
    index_directory, tmp_path_factory, pattern, fraction, noise
):
    index = copy_without_model(index_directory, tmp_path_factory)
    path = next(index.glob(pattern))
    content = path.read_bytes()
    offset = int(fraction * len(content))
    path.write_bytes(content[:offset] + (noise and noise + content[offset + len(noise) :]))
    try:
        assert len(open_index(index)) == 34
    except DataError as error:
        assert str(error).startswith(str(index))
