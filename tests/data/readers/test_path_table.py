import numpy as np
import pytest

from mi_ray.config.data import DataConfig
from mi_ray.data.opening import open_images
from mi_ray.errors import InputError
from tests.sample_files import sample_images, write_csv


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("table"), per_class=4, side=8)


@pytest.fixture
def opened(clean):
    def opened(text, encoding="utf-8", **settings):
        path = clean.with_name("edited.csv")
        path.write_bytes(text.encode(encoding))
        return open_images(DataConfig(name="images", path=path, **settings))

    return opened


def table(header, row):
    return "\n".join([header, *(f"images/{index:04}.png,{row(index)}" for index in range(24))])


def test_each_label_column_is_a_task(clean):
    data = open_images(DataConfig(name="images", path=clean))
    images, labels = sample_images(6, 4, side=8)
    assert data.classes == {"shape": ["round", "square"], "color": ["blue", "green", "red"]}
    np.testing.assert_equal(data.labels, {"shape": labels % 2, "color": labels % 3})
    assert np.array_equal(data.images, images)


SAVED = {
    "semicolons": lambda text: (text.replace(",", ";").replace("\n", "\r\n"), "utf-8-sig"),
    "tabs": lambda text: (text.replace(",", "\t"), "utf-16"),
    "windows": lambda text: (text.replace("/", "\\"), "cp1252"),
    "title": lambda text: ("My images\n\n" + text.replace(",", " , ").replace("path", "File Name"), "utf-8"),
    "index": lambda text: (
        "\n".join(f"{n - 1 if n else ''},{line}" for n, line in enumerate(text.split())),
        "utf-8",
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_however_it_was_saved(clean, opened, way):
    assert opened(*SAVED[way](clean.read_text())).fingerprint == opened(clean.read_text()).fingerprint


@pytest.mark.parametrize("row", [lambda index: index % 2, lambda index: "ab"[index % 2]])
def test_without_a_header_no_row_is_lost(opened, row):
    assert opened(table("", row)).labels["label"].tolist() == [0, 1] * 12


def test_without_a_header_labels_that_count_are_still_labels(opened):
    assert len(opened(table("", lambda i: i % 12)).classes["label"]) == 12


def test_a_split_column_and_columns_that_are_no_classes(opened):
    splits = ["Train"] * 16 + ["valid"] * 4 + ["test"] * 4
    header = "path,id,weight,site,species,Split"
    data = opened(table(header, lambda i: f"{i},{i // 2}.5,x,{('1', '2', '1.0')[i % 3]},{splits[i]}"))
    assert data.classes == {"label": ["1", "2"]}
    assert [sorted(data.splits[name]) for name in ("val", "test")] == [[16, 17, 18, 19], [20, 21, 22, 23]]
    assert len(data.notes) == 4 and "1 and 1.0 were read as one class" in data.notes[-1]


def test_the_column_called_label_is_the_main_task(opened):
    assert opened(table("path,site,label", lambda i: f"{i % 2},{i % 3}")).tasks == ["label", "site"]


def test_a_label_that_may_be_mistyped_is_noted(clean, opened):
    notes = " ".join(opened(clean.read_text().replace("round", "Round", 1)).notes)
    assert "Round/round" in notes and "(a typing error?): Round" in notes


def test_an_edited_label_is_noticed(clean, opened):
    text = clean.read_text()
    assert opened(text).fingerprint != opened(text.replace("round", "square", 1)).fingerprint


def test_a_missing_file_can_be_skipped(clean, opened):
    text = clean.read_text().replace("0003.png", "lost.png")
    with pytest.raises(InputError, match=r"images/lost.png \(there is no such file"):
        opened(text)
    assert opened(text, skip_bad=True).n_images == 23


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table("path,split", lambda i: "holdout" if i == 2 else "train"), "0002.png is 'holdout'"),
        (table("path,split", lambda i: "test"), "no training images"),
        (table("path,kind", lambda i: i % 2).replace("images/", "other/"), "relative to"),
        ("id,kind\n71,a\n72,b", "Call it 'path'"),
        ("path,kind", "no rows"),
    ],
    ids=range(5),
)
def test_refusals(opened, text, message):
    with pytest.raises(InputError, match=message):
        opened(text)


@pytest.mark.parametrize("gap", ["", "-1"])
@pytest.mark.parametrize("labelled", [8, 18])
def test_unlabelled_rows_are_kept_for_training(opened, gap, labelled):
    data = opened(table("path,kind", lambda i: 2 + i % 2 if i < labelled else gap))
    assert data.labels["label"].tolist() == [0, 1] * (labelled // 2) + [-1] * (24 - labelled)
    assert set(range(labelled, 24)) <= set(data.splits["train"]) and data.n_images == 24


def test_new_kinds_of_column_are_opt_in_beside_classes(opened):
    text = table("path,weight,rare,kind", lambda i: f"{i}.5,{'xy'[i % 2] * (i < 11)},{'ab'[i % 2]}")
    assert opened(text).fingerprint == opened(table("path,kind", lambda i: "ab"[i % 2])).fingerprint
    data = opened(text, labels="weight,kind")
    assert [data.kind(task) for task in data.tasks] == ["measurement", "class"]
    assert opened(table("path,weight", lambda i: f"{i}.5")).labels["label"][3] == 3.5
    assert (
        opened(table("path,grade", lambda i: i % 4), label_kind="measurement").kind("label") == "measurement"
    )


def test_yes_no_columns_can_be_one_task(opened):
    text = table("path,a,b,c", lambda i: f"{i % 2},{i // 2 % 2},{i // 4 % 2}")
    assert opened(text).tasks == ["a", "b", "c"]
    data = opened(text, label_kind="multi")
    assert data.classes == {"label": ["a", "b", "c"]} and data.labels["label"][6].tolist() == [0, 1, 1]


@pytest.mark.parametrize("name", ["", "Id", "index"])
def test_row_numbers_that_start_again_are_no_task(opened, name):
    assert opened(table(f"path,{name},kind", lambda i: f"{i % 12},{'ab'[i % 2]}")).classes == {
        "label": ["a", "b"]
    }


def test_groups(opened):
    text = table("path,Slide ID,kind", lambda i: f"S{i // 2},{'ab'[i // 2 % 2]}")
    loose, grouped = opened(text), opened(text, group="slide_id")
    assert "data.group=Slide ID" in loose.notes[0] and not grouped.notes
    assert loose.classes == grouped.classes == {"label": ["a", "b"]}
    assert sum(len(set(rows // 2)) for rows in grouped.splits.values()) == 12
    cut = table("path,slide,split", lambda i: f"S{i // 2},{'train' if i < 17 else 'test'}")
    assert "cuts 1 of the 12 groups" in opened(cut, group="slide").notes[0]
    with pytest.raises(InputError, match="Did you mean 'Slide ID'"):
        opened(text, group="slide")


def test_a_flag_of_the_split_is_not_the_main_task(opened):
    data = opened(table("path,is_train,shape", lambda index: f"{int(index < 18)},{index % 2}"))
    assert data.tasks == ["shape", "is_train"] and "call it split" in data.notes[0]
