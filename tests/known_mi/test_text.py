import numpy as np
import pytest
import torch

from mi_ray.errors import InputError
from mi_ray.known_mi import bert
from mi_ray.known_mi.text import count_classes, read_labelled

CPU = torch.device("cpu")


def test_vectors_come_from_arrays_or_a_table(tmp_path):
    vectors = np.arange(12).reshape(6, 2) + 0.5
    np.savez(tmp_path / "a.npz", embeddings=vectors.astype(np.float16), labels=[1, 2] * 3)
    lines = [f"{a},{'ny'[row % 2]},{b}" for row, (a, b) in enumerate(vectors)]
    (tmp_path / "a.csv").write_text("\n".join(["first,Label,second", *lines]))
    for name in ("a.npz", "a.csv"):
        values, labels = read_labelled(tmp_path / name)
        np.testing.assert_array_equal(values, vectors)
        assert labels.tolist() == [0, 1] * 3


def test_texts_come_from_a_table(tmp_path):
    (tmp_path / "a.csv").write_text('text,label\n"Good, really",pos\nBad<br />film,neg\n')
    texts, labels = read_labelled(tmp_path / "a.csv")
    assert (texts, labels.tolist()) == (["Good, really", "Bad<br />film"], [1, 0])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("text,stars\ngood,1\nbad,0\n", "no 'label' column"),
        ("text,label\ngood,1\n,0\nfine,1\n", "no text in row 1"),
        ("a,label\n1,1\n2,1\n3,1\n", "only one class"),
        ({"vectors": np.ones((6, 2)), "labels": np.ones(6)}, "'embeddings' and 'labels'"),
        ({"embeddings": np.ones((6, 2)), "labels": np.ones(5)}, "6 rows"),
        ({"embeddings": np.full((6, 2), np.nan), "labels": np.ones(6)}, "NaN"),
    ],
)
def test_unusable_files_are_refused(tmp_path, content, cause):
    path = tmp_path / ("a.csv" if isinstance(content, str) else "a.npz")
    path.write_text(content) if isinstance(content, str) else np.savez(path, **content)
    with pytest.raises(InputError, match=cause):
        count_classes(path)


@pytest.mark.slow
def test_each_text_gets_its_own_embedding_and_only_once(tmp_path, monkeypatch):
    transformers = pytest.importorskip("transformers")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "film"]
    (tmp_path / "vocab.txt").write_text("\n".join(words))
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1}
    torch.manual_seed(0)
    model = transformers.BertModel(transformers.BertConfig(vocab_size=8, max_position_embeddings=6, **sizes))
    model.eval().save_pretrained(tmp_path)
    texts = ["good film " * 9, "bad", "bad film"]
    tokens = [[2, 5, 7, 5, 7, 3], [2, 6, 3], [2, 6, 7, 3]]
    expected = [model(torch.tensor([ids])).last_hidden_state[0].mean(0).tolist() for ids in tokens]
    np.testing.assert_allclose(bert.embed(texts, str(tmp_path), CPU), expected, atol=1e-5)
    monkeypatch.setattr(bert, "_through_model", lambda *_: pytest.fail("embedded again"))
    np.testing.assert_allclose(bert.embed(texts, str(tmp_path), CPU), expected, atol=1e-5)
