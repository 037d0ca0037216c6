"""What spreadsheets add to a table: totals, merged cells, number formats, and labels that look like numbers."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from mi_ray.data.tasks import read_labels
from mi_ray.errors import InputError
from mi_ray.tables import table
from mi_ray.tables.arrays import read_array
from mi_ray.tables.table import read_table
from mi_ray.tables.values import as_labels

MODELS = pd.DataFrame(
    {
        "family": np.repeat(["resnet", "vit", "mixer"], 3),
        "model": [f"m{number}" for number in range(9)],
        "accuracy": [61.2, 64.8, 70.1, 72.4, 75.0, 79.3, 66.5, 68.9, 73.6],
        "rankme": [110, 152, 140, 201, 188, 260, 131, 175, 169],
        "margin": [-0.31, -0.12, 0.05, -0.02, 0.22, 0.41, -0.18, 0.09, 0.15],
    }
)
NUMBERS = ["accuracy", "rankme", "margin"]


def summary(how, rows=MODELS, **names):
    return rows[NUMBERS].agg(how).round(2).to_frame().T.assign(**names)


def by_family(how, label):
    parts = MODELS.groupby("family", sort=False)
    return [part for name, own in parts for part in (own, summary(how, own, **label(name)))]


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, **options):
        (tmp_path / "t.csv").write_text(content if isinstance(content, str) else content.to_csv(index=False))
        return read_table(tmp_path / "t.csv", **options)

    return write_and_read


def assert_models(found, columns=MODELS.columns):
    pd.testing.assert_frame_equal(found[list(columns)], MODELS[list(columns)], check_dtype=False)


SUMMED = {
    "no label": [MODELS, summary("sum")],
    "no label on a mean": [MODELS, summary("mean")],
    "a word that is in no list": [MODELS, summary("sum", model="Samtals")],
    **{
        label: [MODELS, summary("mean", model=label)]
        for label in (
            "Average (all models)",
            "Ø",
            "Mittelwert",
            "平均值",
            "Среднее",
            "macro-avg",
            "All 9 models",
        )
    },
    "out of date": [MODELS, summary("sum", MODELS[:8], family="all", model="Total")],
    "weighted": [MODELS, summary("mean", MODELS[2:], model="Weighted mean")],
    "extremes": [MODELS, *(summary(how, family="all", model=how) for how in ("max", "min"))],
    "a count": [MODELS, summary("count", model="N")],
    "described": [MODELS, MODELS.describe().rename_axis("model").reset_index()],
    "on top": [summary("sum", family="TOTAL"), MODELS],
    "a block": [MODELS, *(summary(how, model=how) for how in ("mean", "std", "min", "max"))],
    "subtotals": [
        *by_family("sum", lambda name: {"family": f"{name} Total"}),
        summary("sum", family="Grand Total"),
    ],
    "means without a model": by_family("mean", lambda name: {"family": name}),
    "means at the end": [MODELS, *by_family("mean", lambda name: {"family": name, "model": "mean"})[1::2]],
}


@pytest.mark.parametrize("name", SUMMED)
def test_rows_that_sum_up_others_are_left_out_aloud(read, caplog, name):
    assert_models(read(pd.concat(SUMMED[name])[MODELS.columns]))
    assert "left out" in caplog.text and "kept" not in caplog.text


@pytest.mark.parametrize("how", ["sum", "mean"])
def test_totals_in_a_table_without_text_in_parquet_and_in_a_large_file(read, tmp_path, monkeypatch, how):
    numbers = pd.concat([MODELS[NUMBERS], summary(how)], ignore_index=True)
    assert_models(read(numbers), NUMBERS)
    assert_models(read(numbers.to_csv(sep=";", decimal=",")), NUMBERS)
    numbers.to_parquet(tmp_path / "t.parquet")
    assert_models(read_table(tmp_path / "t.parquet"), NUMBERS)
    monkeypatch.setattr(table, "_BULK_CHARACTERS", 0)
    assert_models(read(numbers), NUMBERS)


@pytest.mark.parametrize("name", ["mean-teacher", "Mean Teacher", "Total Variation", "SumNet", "best of 3"])
def test_a_model_may_be_called_anything(read, caplog, name):
    models = MODELS.replace("m8", name)
    assert len(read(models)) == 9 and not caplog.records
    assert len(read(pd.concat([models, summary("mean", model="Average")]))) == 9


def test_a_model_may_be_average_and_an_average_may_be_unproven(read, caplog):
    assert len(read(pd.concat([MODELS, summary("mean", family="vit", model="m9")]))) == 10
    assert "(vit m9) is kept as data" in caplog.text
    assert len(read(pd.concat([MODELS, MODELS[5:6].assign(model="Weighted mean")]))) == 10
    assert "(vit Weighted mean) is kept as data" in caplog.text


def test_poolings_are_no_summaries(read, caplog):
    poolings = MODELS.assign(model=["mean", "max", "sum", "cls", "attn", "gem", "min", "last", "avg"])
    assert len(read("pooling,accuracy\ncls,70.0\nattention,72.0\nmean,71.0\n")) == 3
    assert len(read(poolings)) == 9 and not caplog.records


def test_luck_drops_no_row(read, caplog):
    rng = np.random.default_rng(0)
    for trial in range(60):
        rows, width = rng.choice([4, 9, 60]), rng.integers(1, 4)
        draws = rng.integers(0, 3, (rows, width)) if trial % 2 else rng.normal(size=(rows, width)).round(1)
        frame = pd.DataFrame(draws).add_prefix("f")
        if rows == 60:
            frame["quality"] = rng.choice(["poor", "average", "best", "good", ""], rows)
        assert len(read(frame)) == rows
    assert not caplog.records


def workbook(path, rows, merged=(), formats=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(list(row))
    for cells in merged:
        book.active.merge_cells(cells)
    for cell, form in (formats or {}).items():
        book.active[cell].number_format = form
    book.save(path / "t.xlsx")
    return read_table(path / "t.xlsx")


ROWS = MODELS.to_numpy().tolist()


def test_a_merged_cell_holds_wherever_it_reaches_unless_it_is_a_title(tmp_path, caplog):
    rows = [["Table 1"], ["family", "model", "Scores"], [None, None, *NUMBERS], *ROWS]
    merged = ["A1:E1", "A2:A3", "B2:B3", "C2:E2", "A4:A6", "A7:A9", "A10:A12"]
    assert_models(workbook(tmp_path, rows, merged))
    across = workbook(tmp_path, [["a", "b", "c"], ["x", 1, 2], ["y", 7, None]], ["B3:C3"])
    assert across["c"].tolist() == [2, 7] and not caplog.records


def test_a_name_that_repeats_takes_its_group_s(tmp_path, read):
    rows = [
        ["model", "CIFAR", None, "STL", None],
        [None, "top1", 5, "top1", 5],
        ["a", 1, 2, 3, 4],
        ["b", 5, 6, 7, 9],
    ]
    found = workbook(tmp_path, rows, ["A1:A2", "B1:C1", "D1:E1"])
    assert list(found) == ["model", "CIFAR top1", "CIFAR 5", "STL top1", "STL 5"] and len(found) == 2
    assert list(read("model,CIFAR,,STL,\n,a,b,a,c\nx,1,2,3,4\n")) == ["model", "CIFAR a", "b", "STL a", "c"]
    assert len(read("path,a,b\nx.png,cat,cat\ny.png,cat,dog\nz.png,1,2\n")) == 3


def test_cells_are_read_as_they_are_shown(tmp_path):
    rows = [["share", "id"], [61.2, 7], [0.724, 12], [0.72345, 130], [75.5, 4], [-0.2, 5]]
    formats = {"A3": "0.0%", "A4": "0%", "A5": '0.0"%"', "A6": "0%;[Red](0%)", "B2": "000", "B3": "000"}
    found = workbook(tmp_path, rows, formats=formats)
    assert found.to_dict("list") == {
        "share": [61.2, 72.4, 72.345, 75.5, -20],
        "id": ["007", "012", "130", "4", "5"],
    }
    with pytest.raises(InputError, match="'share' mixes percentages"):
        workbook(tmp_path, [["share"], [0.724], [0.61], [64.8]], formats={"A2": "0%"})


def test_a_percent_cell_among_fractions_is_a_fraction(tmp_path):
    rows = [["model", "accuracy"], ["a", 0.612], ["b", 0.793], ["c", 0.648]]
    assert workbook(tmp_path, rows, formats={"B3": "0.0%"})["accuracy"].tolist() == [0.612, 0.793, 0.648]
    with pytest.raises(InputError, match="'accuracy' mixes"):  # 0.612 beside 0.7%
        workbook(tmp_path, [*rows[:2], ["b", 0.007], rows[3]], formats={"B3": "0.0%"})


def test_rare_labels_stay_apart_in_a_column_of_labels(read):
    text = "Section,x\n1.1,5\n1.10,7\n1.2,6\n1.3,9\n"
    assert read(text, labels=["section"])["Section"].tolist() == ["1.1", "1.10", "1.2", "1.3"]


def test_a_minus_may_follow_a_fraction(read):
    found = read("margin,grade\n0.31-,2-\n0.05,1\n")
    assert found.to_dict("list") == {"margin": [-0.31, 0.05], "grade": ["2-", "1"]}


def test_brackets_are_a_minus_only_where_nothing_else_is(read, caplog):
    found = read('a,b,c,d\n(0.31),"(1,234.5)",(12%),(1)\n0.05,3.25,40%,(2)\n')
    assert found.iloc[0].tolist() == [-0.31, -1234.5, -12, "(1)"] and not caplog.records
    assert read("a,b\n(0.3),1\n-0.2,2\n")["a"].tolist() == ["(0.3)", "-0.2"]
    assert read("a,b\n(0.3),1\n(0.2),2\n")["a"].tolist() == [-0.3, -0.2] and "as negative" in caplog.text
    assert read("model,a\nx,70.1\n,(0.3)\ny,72.5\n,(0.2)\n")["a"].tolist() == [70.1, 72.5]


@pytest.mark.parametrize("in_bulk", [False, True])
@pytest.mark.parametrize(
    "twins", [("1.1", "1.10"), ("1", "01"), ("1000", "1e3"), ("2.5", "2.50"), ("3", "3.0")]
)
def test_labels_that_are_one_number_stay_apart(tmp_path, monkeypatch, twins, in_bulk):
    monkeypatch.setattr(table, "_BULK_CHARACTERS", 0 if in_bulk else 10**9)
    labels = [twins[0]] * 120 + [twins[1], "7"] * 10
    (tmp_path / "t.csv").write_text("x,label\n" + "".join(f"{n}.5,{each}\n" for n, each in enumerate(labels)))
    assert set(as_labels(read_array(f"{tmp_path}/t.csv:label"), "labels")[1]) == {*twins, "7"}


def test_many_such_labels_are_no_measurement_and_a_measurement_is_no_label(read, caplog):
    labels = read_labels([f"1.{number}" for number in range(1, 21)] * 5)
    assert labels.kind == "class" and len(labels.names) == 20
    assert read("a,b\n70.5,0.0\n70.50,-0.0\n71,0.0\n72,-0.0\n").dtypes.eq(float).all() and not caplog.records
