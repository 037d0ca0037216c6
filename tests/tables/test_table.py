import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mi_ray.errors import InputError
from mi_ray.tables import table
from mi_ray.tables.table import find_column, read_table

CLEAN = "model,accuracy,uniformity\nCafé,94.4,-2.6\nViT B,93.05,-3.173\nx,71.5,-0.5\n"
EXPECTED = {
    "model": ["Café", "ViT B", "x"],
    "accuracy": [94.4, 93.05, 71.5],
    "uniformity": [-2.6, -3.173, -0.5],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
LINES = CLEAN.splitlines()


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, **options):
        path = tmp_path / "t.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options).to_dict("list")

    return write_and_read


SAME_TABLE = {
    "clean": CLEAN,
    "decimal commas": GERMAN,
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "quoted decimal commas": "\n".join('"' + line.replace(";", '","') + '"' for line in GERMAN.splitlines()),
    "declared delimiter": "sep=;\n" + GERMAN,
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")},
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Table 1\n\n" + CLEAN,
    "padded title": "Table 1,,\n,,\n" + CLEAN,
    "title with a comma": "Results, 2024\n" + CLEAN,
    "title with commas above semicolons": "Results, all, final\n" + GERMAN,
    "comment": "# one, two, three\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "padding": CLEAN.replace(",", " \xa0,  "),
    "percent": CLEAN.replace("94.4", "94.4%").replace("71.5", "71.5 %"),
    "spread": CLEAN.replace("94.4", "94.4 ± 0.2"),
    "unicode minus": CLEAN.replace("-", "−"),
    "full-width digits": CLEAN.replace("94.4", "９４．４"),
    "index": pd.DataFrame(EXPECTED).to_csv(),
    "index saved twice": pd.DataFrame(EXPECTED).rename_axis("Unnamed: 0").to_csv(),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "joined files": "\n".join([*LINES[:2], LINES[0], *LINES[2:]]),
    "markdown": "```\n"
    + "\n".join(f"|{line}|" for line in [LINES[0], "-,-:,-", *LINES[1:]]).replace(",", "|")
    + "\n```",
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_reads_the_same_table_however_it_was_saved(read, caplog, name):
    assert read(SAME_TABLE[name]) == EXPECTED
    assert not caplog.records


@pytest.mark.parametrize(
    "content",
    [
        CLEAN + "\nSource: ours\n",
        CLEAN + "Mean,86.32,-2.09\nStd,12.8,1.4\n",
        "\n".join([LINES[0], ",(%),", *LINES[1:]]),
    ],
)
def test_footnotes_summaries_and_units_are_left_out_aloud(read, caplog, content):
    assert read(content) == EXPECTED
    assert "left out" in caplog.text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("ending", ["", "\n", "\r\n\x1a"])
@pytest.mark.parametrize("word", ["é", "Größe", "5 €", "naïve café"])
def test_a_few_accents_in_a_short_file(read, word, ending, encoding):
    assert read(f"n,name\n1,{word}{ending}".encode(encoding)) == {"n": [1], "name": [word]}


def test_the_only_accent_may_come_late(read):
    assert read(("a" * 999 + "\n").encode() * 300 + b"\xe9\n", as_text=True)["a" * 999][-1] == "é"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("label\nViT B\ncat, small\nViT L\n", {"label": ["ViT B", "cat, small", "ViT L"]}),
        ('a;b\n"x,y,z";1\n"u,v,w";2\n', {"a": ["x,y,z", "u,v,w"], "b": [1, 2]}),
        ("a,b\n1,16 0 5\n2,3 4 7\n", {"a": [1, 2], "b": ["16 0 5", "3 4 7"]}),
        ("a,b\n'x,1\ny',2\n", {"a": ["'x", "y'"], "b": [1, 2]}),
        ("  a    b\n  1  2.5\n 30 \t4.5\n", {"a": [1, 30], "b": [2.5, 4.5]}),
        ("a\t b\n1\t 2\n\t 4\n", {"a": [1, pytest.approx(np.nan, nan_ok=True)], "b": [2, 4]}),
        ("1,5;2,5\n3,5;4,5\n", {"0": [1.5, 3.5], "1": [2.5, 4.5]}),
    ],
)
def test_marks_inside_cells_part_nothing(read, content, expected):
    assert read(content) == expected


def test_a_row_called_mean_is_data_unless_its_numbers_say_otherwise(read):
    assert read("pooling,accuracy\ncls,70.1\ngem,71.9\nmean,75.5\n")["accuracy"] == [70.1, 71.9, 75.5]


def test_workbook_and_parquet(tmp_path, caplog):
    frame = pd.DataFrame(EXPECTED)
    frame.set_index("model").to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        frame.to_excel(book, sheet_name="runs", startrow=2, startcol=1)
        book.sheets["runs"]["A1"] = "Table 1"
        frame[:2].to_excel(book, sheet_name="old", index=False)
    assert read_table(tmp_path / "t.parquet").to_dict("list") == EXPECTED
    assert read_table(tmp_path / "t.xlsx").to_dict("list") == EXPECTED
    assert "t.xlsx:SHEET" in caplog.text
    assert len(read_table(f"{tmp_path}/t.xlsx:old")) == 2


def test_gaps_are_nan_among_numbers_but_names_among_text(read):
    columns = read("a,b\n1,none\n-,NA\nn/a,x\n,y\n#DIV/0!,z\n")
    np.testing.assert_array_equal(columns["a"], [1, np.nan, np.nan, np.nan, np.nan])
    assert columns["b"] == ["none", "NA", "x", "y", "z"]


def test_codes_and_text_mode_keep_cells_as_written(read):
    assert read("a,b\n007,True\n7,FALSE\n") == {"a": ["007", "7"], "b": [True, False]}
    content = "path,label\na b.png,1.0\nc.png,\nd.png,NA\n"
    assert read(content, as_text=True) == {"path": ["a b.png", "c.png", "d.png"], "label": ["1.0", "", "NA"]}


@pytest.mark.parametrize(
    ("content", "values", "warns"),
    [
        ("a;b\n1,234;0,5\n2,345;1\n", [1.234, 2.345], False),
        ("a;b\n1.234,5;1\n2,5;1\n", [1234.5, 2.5], False),
        ("a\n0,5\n1,25\n", [0.5, 1.25], False),
        ("a;b\n1,234;1\n2,345;1\n", [1.234, 2.345], True),
        ("a;b\n1.234;0,5\n800;1\n", [1234, 800], True),
        ('a,b\n"1,234",0.5\n800,1\n', [1234, 800], True),
    ],
)
def test_a_doubtful_mark_is_settled_by_evidence_or_aloud(read, caplog, content, values, warns):
    assert read(content)["a"] == values
    assert bool(caplog.records) == warns


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no table"),
        (b"\x89PNG\x00\x00\x81\x01\x02", "not a text table"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3"),
        ('a,b\n1,2\n"x,4\n6,7\n', "never closed"),
        ("a;b\n0,5;1\n0.5;1\n1,234;1\n", "ambiguous"),
        ("a,b\n94%,1\n0.93,2\n", "mixes percentages"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=rf"t\.csv.*{message}"):
        read(content)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.pkl"])
def test_a_file_that_is_not_what_its_name_says(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(InputError, match=name):
        read_table(tmp_path / name)


def test_a_header_with_few_names_is_not_a_title(read):
    assert list(read("a,b,,,\n1,2,3,4,5\n6,7,8,9,1\n")) == ["a", "b", "column 3", "column 4", "column 5"]


def test_repeated_names_are_both_kept(read, caplog):
    assert read("a,a\n1,2\n") == {"a": [1], "a (2)": [2]}
    assert "two columns" in caplog.text


def test_find_column():
    frame = pd.DataFrame(columns=["Linear CKA", "acc", "ACC"])
    assert find_column(frame, " linear_cka ") == "Linear CKA"
    assert find_column(frame, "ACC") == "ACC"
    with pytest.raises(InputError, match="exact name"):
        find_column(frame, "Acc")
    with pytest.raises(InputError, match="Did you mean 'Linear CKA'"):
        find_column(frame, "Linear CAK")


@pytest.mark.parametrize("last_row", ["", "150,0.5,,2,x\n", "150,0.5,1.5,2\n", "\nA note\n"])
def test_large_files_read_as_small_ones_do(tmp_path, monkeypatch, last_row):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=150), "b": rng.normal(size=150), "c": 3, "label": "007"})
    path = tmp_path / "t.csv"
    path.write_text("Title\n\n" + frame.to_csv() + last_row)
    careful = read_table(path)
    monkeypatch.setattr(table, "_BULK_CHARACTERS", 0)
    pd.testing.assert_frame_equal(read_table(path), careful, rtol=1e-12)
    assert careful["a"].tolist()[:150] == frame["a"].tolist()


@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False)] * 2), min_size=1, max_size=6),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (" ", ".")]),
)
def test_any_floats_survive(tmp_path_factory, rows, marks):
    frame, path = pd.DataFrame(rows, columns=["a", "b"]), tmp_path_factory.getbasetemp() / "floats.csv"
    frame.to_csv(path, sep=marks[0], decimal=marks[1], index=marks[0] != " ")
    pd.testing.assert_frame_equal(read_table(path), frame, check_exact=True)


@pytest.mark.parametrize("name", ["GIF89a", "%PDF-1.7", "8BPS", "a\x01\x02", "<meta charset=utf-16>"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le", "utf-32"])
def test_text_that_starts_like_another_format_is_still_text(read, name, encoding):
    assert read(f"{name},b\n1,é\n3,e\n".encode(encoding)) == {name: [1, 3], "b": ["é", "e"]}
