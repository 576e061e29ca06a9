import pytest

from traitface import DataError
from traitface.datasets.lfw import read_lfw_pairs


def test_read_lfw_pairs_parses_folds_and_rejects_malformed_lists(directory):
    path = directory / "pairs.txt"
    path.write_text("2\t1\n" + "Ann\t1\t2\nAnn\t2\tBo\t1\n" * 2)
    pairs = read_lfw_pairs(directory, path)
    assert [(pair.b.name, pair.is_mated, pair.fold) for pair in pairs[1:3]] == [
        ("Bo_0001.jpg", False, "1"),
        ("Ann_0002.jpg", True, "2"),
    ]
    for text, message in (
        ("2\t1\nAnn\t1\t2\n", "declares 4 pairs"),
        ("1\nAnn 1 2\nAnn Bo\n", "line 3"),
        ("", "not an LFW"),
    ):
        path.write_text(text)
        with pytest.raises(DataError, match=message):
            read_lfw_pairs(directory, path)
