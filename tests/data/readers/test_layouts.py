"""The same images and labels, as hubs, contests and instruments store them."""

import io
import json

import imagecodecs
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tifffile
from PIL import Image
from pyarrow import parquet

from mi_ray.config.data import DataConfig
from mi_ray.data.opening import open_images
from mi_ray.errors import InputError
from tests.sample_files import sample_images

IMAGES, LABELS = sample_images(2, 6, side=8)
KINDS, IDS = np.array(["ant", "bee"])[LABELS], [f"{row:03}" for row in range(12)]
TWELVE = np.rint(IMAGES * (4095 / 255)).astype(np.uint16)


def opened(path, **settings):
    return open_images(DataConfig(name="images", path=path, **settings))


def save(folder, rows=range(12), images=IMAGES):
    folder.mkdir(parents=True)
    for row in rows:
        Image.fromarray(images[row]).save(folder / f"{IDS[row]}.png")


def assert_clean(data):
    assert np.array_equal(data.images, IMAGES) and np.array_equal(data.labels["label"], LABELS)
    assert data.classes == {"label": ["ant", "bee"]}


DEEP = {
    "12.png": lambda path, row: path.write_bytes(imagecodecs.png_encode(TWELVE[row])),
    "alpha.png": lambda path, row: path.write_bytes(
        imagecodecs.png_encode(np.dstack([TWELVE[row], np.full((8, 8), 65535, np.uint16)]))
    ),
    "lzw.tif": lambda path, row: tifffile.imwrite(path, IMAGES[row] * np.uint16(257), compression="lzw"),
    "packed.tif": lambda path, row: tifffile.imwrite(path, TWELVE[row], bitspersample=12),
    "planes.tif": lambda path, row: tifffile.imwrite(
        path, TWELVE[row].transpose(2, 0, 1), photometric="rgb", planarconfig="separate", byteorder=">"
    ),
    "channels.tif": lambda path, row: tifffile.imwrite(
        path, TWELVE[row].transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"}
    ),
    "turned.tif": lambda path, row: tifffile.imwrite(
        path, np.rot90(TWELVE[row]), extratags=[(274, "H", 1, 6)]
    ),
    "float.tif": lambda path, row: tifffile.imwrite(path, IMAGES[row] / 255, photometric="rgb"),
}


@pytest.mark.parametrize("form", DEEP)
def test_deep_colour_files_give_the_same_pixels(tmp_path, form):
    for row in range(12):
        DEEP[form](tmp_path / f"{IDS[row]}-{form}", row)
    assert np.array_equal(opened(tmp_path).images, IMAGES)


def test_an_instruments_units_share_one_scale(tmp_path):
    for row, level in enumerate([-1000, 0, 3000, np.nan]):
        tifffile.imwrite(tmp_path / f"{row}.tif", np.full((8, 8), level, np.float32))
    assert opened(tmp_path).images[:, 0, 0, 0].tolist() == [0, 64, 255, 0]
    assert opened(tmp_path, levels="-100,400").images[:, 0, 0, 0].tolist() == [0, 51, 255, 0]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("options", [{}, {"photometric": "minisblack", "planarconfig": "contig"}])
@pytest.mark.parametrize("extra", [1, 2])
def test_more_than_three_bands_must_be_chosen(tmp_path, options, extra):
    for row in range(12):
        bands = np.dstack([TWELVE[0, ..., :extra], TWELVE[row, ..., ::-1]])
        tifffile.imwrite(tmp_path / f"{IDS[row]}.tif", bands, **options)
    with pytest.raises(InputError, match=rf"{3 + extra} bands.*data\.bands"):
        opened(tmp_path, skip_bad=True)
    assert np.array_equal(opened(tmp_path, bands=(extra + 2, extra + 1, extra)).images, IMAGES)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_metadata_counts_above_folder_names(tmp_path, suffix):
    for split, rows in (("train", range(8)), ("test", range(8, 12))):
        save(tmp_path / split / "batch1", rows[:2])
        save(tmp_path / split / "batch2", rows[2:])
        names = [f"batch{1 + (row > rows[1])}/{IDS[row]}.png" for row in rows]
        frame = pd.DataFrame({"file_name": names, "kind": KINDS[rows]})[::-1]
        text = frame.to_csv(index=False) if suffix == "csv" else frame.to_json(orient="records", lines=True)
        (tmp_path / split / f"metadata.{suffix}").write_text(text)
    assert_clean(data := opened(tmp_path))
    assert sorted(data.splits["test"]) == [8, 9, 10, 11]
    assert opened(tmp_path, labels="folder").classes == {"folder": ["batch1", "batch2"]}


def test_metadata_without_labels_leaves_class_folders_as_they_were(tmp_path):
    for kind in ("ant", "bee"):
        save(tmp_path / kind, np.flatnonzero(kind == KINDS))
    before = opened(tmp_path).fingerprint
    names = [f"{kind}/{stem}.png" for kind, stem in zip(KINDS, IDS, strict=True)]
    pd.DataFrame({"file_name": names, "text": [f"a {name} photo" for name in names]}).to_csv(
        tmp_path / "metadata.csv"
    )
    assert opened(tmp_path).fingerprint == before


def test_parquet_shards_with_the_images_inside(tmp_path):
    (tmp_path / "data").mkdir()
    features = {"info": {"features": {"label": {"names": ["ant", "bee"], "_type": "ClassLabel"}}}}
    for name, rows in (("a-train-0", range(4)), ("a-train-1", range(4, 8)), ("b-test-0", range(8, 12))):
        cells = []
        for row in rows:
            Image.fromarray(IMAGES[row]).save(content := io.BytesIO(), "PNG")
            cells.append({"bytes": content.getvalue(), "path": None})
        table = pa.table(
            {"image": cells, "label": LABELS[rows]}, metadata={"huggingface": json.dumps(features)}
        )
        parquet.write_table(table, tmp_path / "data" / f"{name}.parquet")
    assert_clean(data := opened(tmp_path))
    assert sorted(data.splits["test"]) == [8, 9, 10, 11]


@pytest.mark.parametrize("ids", [IDS, range(12), [f"{stem}.png" for stem in IDS]])
def test_ids_without_folder_or_extension(tmp_path, ids):
    save(tmp_path / "train_scans")
    for other in ("test_scans", "train_masks"):
        save(tmp_path / other, images=255 - IMAGES)
    pd.DataFrame({"kind": KINDS, "scan": ids}).to_csv(tmp_path / "train.csv", index=False)
    assert_clean(opened(tmp_path / "train.csv"))
    table = (tmp_path / "train.csv").rename(tmp_path / "all.csv")
    with pytest.raises(InputError, match=r"data\.image_folder"):
        opened(table)
    assert_clean(opened(table, image_folder="train_scans"))


def test_a_folder_for_each_group(tmp_path):
    for start in range(6):
        save(tmp_path / "ab"[start % 2] / f"patient{start}", (start, start + 6))
    data = opened(tmp_path, group="folder")
    assert sum(len(set(rows // 2)) for rows in data.splits.values()) == 6
    with pytest.raises(InputError, match="no columns"):
        opened(tmp_path, group="patient")
