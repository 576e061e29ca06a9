import pytest

from traitface import DataError
from traitface.datasets.labels import read_labels_table


def test_read_labels_table_canonicalizes_names_and_skips_empty_cells(directory):
    (directory / "labels.csv").write_text("photo,wearing_hat,Freckles\nb.jpg,1,\nAnn/Ann_0001.jpg,0,yes")
    read = {
        label_set.name: [sample.is_positive for sample in label_set.samples]
        for label_set in read_labels_table(directory / "labels.csv")
    }
    assert read == {"Wearing Hat": [True, False], "Freckles": [True]}


@pytest.mark.parametrize("suffix", ["", ".0", "E+00"])
def test_read_labels_table_raises_when_column_has_zero_and_minus_one(directory, suffix):
    (directory / "labels.csv").write_text(f"photo,Bald\nb.jpg,1\nb.jpg,0{suffix}\nb.jpg,-1{suffix}")
    with pytest.raises(DataError, match="Bald holds both 0 and -1"):
        read_labels_table(directory / "labels.csv")


def test_read_labels_table_suggests_removal_when_column_is_free_text(directory):
    (directory / "labels.csv").write_text("photo,Bald,Notes\nb.jpg,no,a bit dark")
    with pytest.raises(DataError, match=r"row 2 has 'a bit dark'.*remove the column Notes"):
        read_labels_table(directory / "labels.csv")


@pytest.mark.parametrize("marker", ["NA", "n/a", "#N/A", "NaN"])
def test_read_labels_table_skips_missing_value_markers(directory, marker):
    (directory / "labels.csv").write_text(f"photo,Bald\nb.jpg,1\nb.jpg,{marker}")
    assert [sample.is_positive for sample in read_labels_table(directory / "labels.csv")[0].samples] == [True]
