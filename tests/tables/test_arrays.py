import os
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

from mi_ray.errors import InputError
from mi_ray.tables.arrays import read_array

X = np.random.default_rng(0).normal(size=(6, 3))


@pytest.mark.parametrize(
    "array", [X, X.astype("float16"), np.arange(5, dtype="uint8"), np.array(["a", "007"])]
)
def test_numpy_files(tmp_path, array):
    np.save(tmp_path / "a:b.npy", array)
    np.savez(tmp_path / "one.npz", array)
    np.savez(tmp_path / "two.npz", other=X, x=array)
    for name in ("a:b.npy", "one.npz", "two.npz:x"):
        np.testing.assert_array_equal(read_array(tmp_path / name), array, strict=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.int64])
def test_torch_and_safetensors_files(tmp_path, dtype):
    tensor = torch.tensor(X * 10).to(dtype)
    torch.save(tensor, tmp_path / "bare.pt")
    torch.save({"val": {"x": tensor, "names": ["a", "b"]}, "epoch": 3}, tmp_path / "nested.pt")
    save_file({"x": tensor}, tmp_path / "x.safetensors")
    for name in ("bare.pt", "nested.pt:val.x", "x.safetensors"):
        np.testing.assert_array_equal(read_array(tmp_path / name), tensor.double().numpy())
    assert list(read_array(tmp_path / "nested.pt:val.names")) == ["a", "b"]


def test_several_arrays_need_a_key(tmp_path):
    np.savez(tmp_path / "a.npz", features=X, labels=X)
    with pytest.raises(InputError, match=r"a\.npz:features"):
        read_array(tmp_path / "a.npz")
    with pytest.raises(InputError, match="Did you mean 'labels'"):
        read_array(tmp_path / "a.npz:label")


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.pt", "raw.npy", "a.pkl"])
def test_pickles_are_never_run(tmp_path, name):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    objects = np.array([MakesFolder()])
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "a.npz", objects)
    torch.save(MakesFolder(), tmp_path / "a.pt")
    for raw in ("raw.npy", "a.pkl"):
        (tmp_path / raw).write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(InputError, match=r"never run|not read"):
        read_array(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.pt", "a.safetensors"])
def test_truncated_files_are_named(tmp_path, name):
    np.save(tmp_path / "a.npy", X)
    np.savez(tmp_path / "a.npz", X)
    torch.save(torch.tensor(X), tmp_path / "a.pt")
    save_file({"x": torch.tensor(X)}, tmp_path / "a.safetensors")
    path = tmp_path / name
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=name):
        read_array(path)


WRITERS = {
    "spaces": np.savetxt,
    "commas": lambda path, x: np.savetxt(path, x, delimiter=","),
    "numpy header": lambda path, x: np.savetxt(path, x, delimiter=",", header=",".join("abc"[: x.shape[1]])),
    "pandas": lambda path, x: pd.DataFrame(x).to_csv(path),
    "pandas, no index": lambda path, x: pd.DataFrame(x).to_csv(path, index=False),
    "german": lambda path, x: pd.DataFrame(x).to_csv(path, sep=";", decimal=",", header=False, index=False),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("x", [X, X[:, :2], X[:, :1]], ids=["3", "2", "1"])
def test_no_row_is_lost_or_gained(tmp_path, writer, x):
    WRITERS[writer](tmp_path / "x.csv", x)
    np.testing.assert_array_equal(read_array(tmp_path / "x.csv").to_numpy(), x)


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("0\n1\n0\n", [[0], [1], [0]]),
        ("0,1,2\n3,4,5\n", [[0, 1, 2], [3, 4, 5]]),
        ("1,2\n3,4\n", [[1, 2], [3, 4]]),
        ("cat\ndog\ncat\n", [["cat"], ["dog"], ["cat"]]),
        ("label\nclass 1\nclass 2\n", [["class 1"], ["class 2"]]),
        ("owl,0.5,1\ndog,0.25,2\n", [["owl", 0.5, 1], ["dog", 0.25, 2]]),
        ("0,1,label\n0.5,1.5,cat\n0.1,2.5,dog\n", [[0.5, 1.5, "cat"], [0.1, 2.5, "dog"]]),
    ],
)
def test_header_or_data(tmp_path, content, rows):
    (tmp_path / "x.csv").write_text(content)
    assert read_array(tmp_path / "x.csv").to_numpy().tolist() == rows


def test_a_first_row_with_gaps_is_not_a_title(tmp_path):
    (tmp_path / "x.csv").write_text("0.5,,,\n1,2,3,4\n5,6,7,8\n")
    assert read_array(tmp_path / "x.csv").shape == (3, 4)


def test_a_first_label_that_could_be_a_name_is_reported(tmp_path, caplog):
    (tmp_path / "y.csv").write_text("owl\ncat\ncat\n")
    read_array(tmp_path / "y.csv")
    assert "'owl'" in caplog.text


def test_parquet_with_a_vector_in_each_cell(tmp_path):
    pd.DataFrame({"embedding": list(X), "label": list("ababab")}).to_parquet(tmp_path / "x.parquet")
    np.testing.assert_array_equal(read_array(tmp_path / "x.parquet").drop(columns="label"), X)
    np.testing.assert_array_equal(read_array(tmp_path / "x.parquet:embedding"), X)
    assert list(read_array(tmp_path / "x.parquet:Label")["label"]) == list("ababab")
