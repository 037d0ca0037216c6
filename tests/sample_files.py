"""Writes small image sets in the real file formats. Each writer returns the path to give as `data.path`.

The images are noise around one colour for each class, so that all differ and a probe can learn them.
"""

import gzip
import pickle
from pathlib import Path

import numpy as np
from PIL import Image

PACS_DOMAINS = ("art_painting", "cartoon", "photo", "sketch")
PACS_CLASSES = ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person")


def sample_images(n_classes, per_class, side=32, seed=0):
    """uint8 (N, side, side, 3) and int64 labels, which cycle through the classes."""
    labels = np.tile(np.arange(n_classes), per_class)
    colors = np.random.default_rng(1234).integers(0, 192, (n_classes, 1, 1, 3))
    noise = np.random.default_rng(seed).integers(0, 64, (len(labels), side, side, 3))
    return (colors[labels] + noise).astype(np.uint8), labels


def _made(folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder)


def _write_batch(path, images, **labels):
    rows = np.ascontiguousarray(images.transpose(0, 3, 1, 2)).reshape(len(images), -1)
    batch = {"data": rows} | {key: values.tolist() for key, values in labels.items()}
    path.write_bytes(pickle.dumps(batch, protocol=2))


def write_cifar10(root, per_class=10, test_per_class=4):
    folder = _made(Path(root) / "cifar-10-batches-py")
    images, labels = sample_images(10, per_class)
    for number, rows in enumerate(np.array_split(np.arange(len(labels)), 5), start=1):
        _write_batch(folder / f"data_batch_{number}", images[rows], labels=labels[rows])
    images, labels = sample_images(10, test_per_class, seed=1)
    _write_batch(folder / "test_batch", images, labels=labels)
    names = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
    (folder / "batches.meta").write_bytes(pickle.dumps({"label_names": names}, protocol=2))
    return Path(root)


def write_cifar100(root, per_class=4, test_per_class=2):
    folder = _made(Path(root) / "cifar-100-python")
    for seed, (name, count) in enumerate({"train": per_class, "test": test_per_class}.items()):
        images, labels = sample_images(100, count, seed=seed)
        _write_batch(folder / name, images, fine_labels=labels, coarse_labels=labels // 5)
    meta = {"fine_label_names": [f"class_{number:02}" for number in range(100)]}
    (folder / "meta").write_bytes(pickle.dumps(meta, protocol=2))
    return Path(root)


def write_mnist(root, per_class=10, test_per_class=4, compressed=True):
    """Real handwriting: scikit-learn's digits, enlarged to MNIST's 28×28."""
    from mi_ray.data.samples import sample_digits

    glyphs, values = sample_digits()
    folder = _made(Path(root) / "MNIST" / "raw")
    for part, chosen in {"train": slice(per_class), "t10k": slice(-test_per_class, None)}.items():
        rows = np.stack([np.flatnonzero(values == digit)[chosen] for digit in range(10)], 1).ravel()
        images = np.pad(glyphs[rows].repeat(3, 1).repeat(3, 2), ((0, 0), (2, 2), (2, 2)))
        for name, array in {"images-idx3": images, "labels-idx1": values[rows].astype(np.uint8)}.items():
            content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
            path = folder / f"{part}-{name}-ubyte{'.gz' if compressed else ''}"
            path.write_bytes(gzip.compress(content) if compressed else content)
    return Path(root)


def write_class_folders(root, classes=("cat", "dog"), per_class=10, side=32, suffix=".png", seed=0):
    images, labels = sample_images(len(classes), per_class, side, seed)
    for row, (image, label) in enumerate(zip(images, labels, strict=True)):
        Image.fromarray(image).save(_made(Path(root) / classes[label]) / f"{row:04}{suffix}")
    return Path(root)


def write_imagenet(root, n_classes=4, per_class=10, test_per_class=4, side=40):
    classes = [f"n{number:08}" for number in range(n_classes)]
    write_class_folders(Path(root) / "train", classes, per_class, side, ".JPEG")
    write_class_folders(Path(root) / "val", classes, test_per_class, side, ".JPEG", seed=1)
    return Path(root)


def write_pacs(root, per_class=4, side=40):
    """Each of `root / domain` is a set of class folders."""
    for seed, domain in enumerate(PACS_DOMAINS):
        suffix = ".png" if domain == "sketch" else ".jpg"
        write_class_folders(Path(root) / domain, PACS_CLASSES, per_class, side, suffix, seed)
    return Path(root)


def write_npz(path, n_classes=4, per_class=10, side=32, seed=0):
    images, labels = sample_images(n_classes, per_class, side, seed)
    _made(Path(path).parent)
    np.savez(path, images=images, labels=labels, classes=[f"class_{number}" for number in range(n_classes)])
    return Path(path)


def write_npz_folder(root, n_classes=4, per_class=10, test_per_class=4, side=32):
    write_npz(Path(root) / "train.npz", n_classes, per_class, side)
    write_npz(Path(root) / "test.npz", n_classes, test_per_class, side, seed=1)
    return Path(root)


def write_csv(root, per_class=10, side=32):
    """A CSV of paths with the tasks `shape` (2 classes) and `color` (3)."""
    images, labels = sample_images(6, per_class, side)
    lines = ["path,shape,color"]
    for row, (image, label) in enumerate(zip(images, labels, strict=True)):
        Image.fromarray(image).save(_made(Path(root) / "images") / f"{row:04}.png")
        lines.append(
            f"images/{row:04}.png,{('round', 'square')[label % 2]},{('blue', 'green', 'red')[label % 3]}"
        )
    (Path(root) / "labels.csv").write_text("\n".join(lines) + "\n")
    return Path(root) / "labels.csv"
