import csv
import io
from pathlib import PureWindowsPath

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from traitface import DataError
from traitface.datasets.labels import read_labels_table
from traitface.datasets.lfw import read_lfw_pairs
from traitface.datasets.pairs import Pair, get_subgroup_columns, read_pairs_table
from traitface.datasets.protocols import read_roc
from traitface.datasets.pubfig import read_pubfig_pair_list
from traitface.datasets.tables import Table, format_path_cell


def get_expected_pairs(directory):
    return [
        Pair(directory / "in/Zoë, 1.jpg", directory / "b.jpg", True),
        Pair(directory / "b.jpg", directory / "b.jpg", False),
    ]


@given(
    separator=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    slash=st.sampled_from("/\\"),
    answers=st.sampled_from([("1", "0"), ("yes", "No"), ("TRUE", "FALSE"), ("1", "-1"), ("1E+00", "0.00")]),
    title=st.booleans(),
)
def test_read_pairs_table_accepts_any_delimiter_encoding_and_title(
    directory, separator, encoding, line_end, slash, answers, title
):
    rows = [
        ["A", " b", "Same"],
        [f"in{slash}Zoë, 1.jpg", "b.jpg", answers[0]],
        [],
        ["b.jpg", "b.jpg", answers[1]],
    ]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end).writerows(
        [["My pairs"], []] * title + rows
    )
    (directory / "pairs.csv").write_bytes(text.getvalue().encode(encoding))
    assert read_pairs_table(directory / "pairs.csv")[0] == get_expected_pairs(directory)


@pytest.mark.parametrize("name", ["pairs.xlsx", "pairs.xlsm"])
def test_read_pairs_table_reads_workbooks_and_rejects_other_spreadsheets(directory, name):
    workbook = openpyxl.Workbook()
    for row in (["a", "b", "same"], ["in/Zoë, 1.jpg", "b.jpg", True], ["b.jpg", "b.jpg", 0]):
        workbook.active.append(row)
    workbook.save(directory / name)
    assert read_pairs_table(directory / name)[0] == get_expected_pairs(directory)
    with pytest.raises(DataError, match=r"save it as \.xlsx or CSV"):
        read_pairs_table((directory / name).rename(directory / "pairs.ods"))
    (directory / "text.xls").write_text("a\tb\tsame\nb.jpg\tb.jpg\t1\n")
    assert len(read_pairs_table(directory / "text.xls")[0]) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\nb.jpg,b.jpg", "no header row with the columns a, b, same"),
        ("a,b,same", "no rows"),
        ("a,b,same\n\nb.jpg,b.jpg,maybe", "row 3 has 'maybe' under same"),
        ("a,b,same\nb.jpg,,1", "row 2 names no photograph"),
        ("a,b,same\nin/Zoë, 1.jpg,b.jpg,1", "row 2 has more cells"),
        ("a,b,same,Same\nb.jpg,b.jpg,1,0", "same appears twice"),
        ("a,b,same\nx.jpg,b.jpg,1\nb.jpg,y.jpg,0", r"missing: .*x\.jpg, .*y\.jpg"),
    ],
)
def test_read_pairs_table_names_file_and_cause_when_table_is_invalid(directory, text, message):
    (directory / "bad.csv").write_text(text, encoding="utf-8")
    with pytest.raises(DataError, match=rf"bad\.csv: .*{message}"):
        read_pairs_table(directory / "bad.csv")


def test_read_pairs_table_finds_image_in_either_unicode_normalization(tmp_path):
    (tmp_path / "Zo\u00eb.jpg").touch()
    (tmp_path / "pairs.csv").write_text("a,b,same\nZoe\u0308.jpg,Zo\u00eb.jpg,1", encoding="utf-8")
    assert all(photo.is_file() for photo in read_pairs_table(tmp_path / "pairs.csv")[0][0][:2])


def test_read_pairs_table_lists_every_missing_image(tmp_path):
    (tmp_path / "pairs.csv").write_text("a,b,same\n" + "".join(f"{n}.jpg,{n}.png,1\n" for n in range(30)))
    with pytest.raises(DataError) as raised:
        read_pairs_table(tmp_path / "pairs.csv")
    assert str(raised.value).count(".jpg") == str(raised.value).count(".png") == 30


@pytest.mark.parametrize(
    ("other", "named", "ending"), [("0.jpg", 1, "right?"), ("pairs.csv", 100, "900 more")]
)
def test_read_pairs_table_truncates_list_when_many_images_are_missing(tmp_path, other, named, ending):
    (tmp_path / "pairs.csv").write_text("a,b,same\n" + "".join(f"{n}.jpg,{other},1\n" for n in range(1000)))
    with pytest.raises(DataError, match="1,000 photographs") as raised:
        read_pairs_table(tmp_path / "pairs.csv")
    assert str(raised.value).count(".jpg") == named and str(raised.value).endswith(ending)


@pytest.mark.parametrize("name", ["Jos\udce9.jpg", "a\\b.jpg"])
def test_format_path_cell_raises_when_path_cannot_be_read_back(tmp_path, name):
    with pytest.raises(DataError, match="rename it"):
        format_path_cell(tmp_path / name, tmp_path / "pairs.csv")


_FUZZ_TOKENS = [
    "a,b,same",
    "photo",
    "b.jpg",
    "1",
    "0",
    "²",
    "2\t1",
    "x",
    '"',
    ",",
    ";",
    "\t",
    "\n",
    "\r",
    "\0",
    "#",
    " ",
]


@pytest.mark.parametrize(
    "read",
    [
        read_pairs_table,
        read_labels_table,
        read_pubfig_pair_list,
        read_roc,
        lambda path: read_lfw_pairs(path.parent, path),
    ],
)
@given(
    st.lists(st.sampled_from(_FUZZ_TOKENS), max_size=25).map(lambda tokens: "".join(tokens).encode())
    | st.binary()
)
def test_readers_parse_or_name_file_when_content_is_arbitrary(tmp_path_factory, read, content):
    for suffix in ("csv", "xlsx"):
        path = tmp_path_factory.getbasetemp() / f"fuzzed.{suffix}"
        path.write_bytes(content)
        try:
            assert read(path)
        except DataError as error:
            assert str(error).startswith(f"{path}: ")


EQUIVALENT_SPELLINGS = {
    "no-break space": "São\u00a0Paulo",
    "narrow no-break space": "São\u202fPaulo",
    "ideographic space": "São\u3000Paulo",
    "repeated space": "São  Paulo",
    "zero-width space": "São Paulo\u200b",
    "trailing NUL": "São Paulo\0",
    "soft hyphen": "São Pau\u00adlo",
    "direction mark": "\u200eSão Paulo",
    "decomposed accent": "Sa\u0303o Paulo",
    "full-width letter": "\uff33ão Paulo",
    "case": "SÃO PAULO",
}


@pytest.mark.parametrize("spelling", EQUIVALENT_SPELLINGS.values(), ids=EQUIVALENT_SPELLINGS)
def test_groups_folds_identities_and_headers_merge_equivalent_spellings(directory, spelling):
    values = ["São Paulo", spelling, "Sao Paulo"]
    expected = ["São Paulo", "São Paulo", "Sao Paulo"]
    path = directory / "spellings.csv"
    rows = [f"b.jpg,b.jpg,1,{value},{value}" for value in values]
    path.write_text("\n".join([f"a,b,same,fold,{spelling}", *rows]), encoding="utf-8")
    pairs, table = read_pairs_table(path)
    assert get_subgroup_columns(table, ["São Paulo"]) == {"São Paulo": expected}
    assert [pair.fold for pair in pairs] == expected
    path.write_text("\n".join(["photo,Bald,person", *(f"b.jpg,1,{value}" for value in values)]), "utf-8")
    assert [sample.identity for sample in read_labels_table(path)[0].samples] == expected


def test_read_pairs_table_keeps_no_break_space_inside_path(tmp_path):
    image_path = tmp_path / "9.41\u202fAM.png"
    image_path.touch()
    (tmp_path / "pairs.csv").write_text(f"a,b,same\n{image_path.name},{image_path.name},1", "utf-8")
    assert read_pairs_table(tmp_path / "pairs.csv")[0][0].a == image_path


class SimulatedWindowsPath(PureWindowsPath):
    def resolve(self):
        return self


@pytest.mark.parametrize(
    ("image", "table", "expected"),
    [
        (r"D:\photos\Zoë.jpg", r"C:\work\pairs.csv", "D:/photos/Zoë.jpg"),
        (r"\\nas\photos\Ann\1.jpg", r"C:\work\pairs.csv", "//nas/photos/Ann/1.jpg"),
        (r"\\nas\photos\1.jpg", r"\\nas\work\pairs.csv", "//nas/photos/1.jpg"),
        (r"C:\photos\1.jpg", r"\\nas\work\pairs.csv", "C:/photos/1.jpg"),
        (r"\\nas\photos\Ann\1.jpg", r"\\NAS\photos\pairs.csv", "Ann/1.jpg"),
        (r"c:\work\Ann\1.jpg", r"C:\Work\pairs.csv", "Ann/1.jpg"),
    ],
)
def test_path_cell_round_trips_across_windows_drives_and_shares(image, table, expected):
    image_path, table_path = SimulatedWindowsPath(image), SimulatedWindowsPath(table)
    assert format_path_cell(image_path, table_path) == expected
    parsed = Table(table_path, ["a"], {"a": [expected, image]}, [2, 3])
    assert parsed.get_image_paths("a") == [image_path, image_path]
