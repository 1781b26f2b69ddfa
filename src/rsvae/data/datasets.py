"""MNIST, Fashion-MNIST and CIFAR-10, from the addresses that torchvision lists."""

import gzip
import pickle
import tarfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rsvae.data.arrays import Array, open_arrays
from rsvae.data.collection import Collection, Size
from rsvae.data.download import Published, fetch

IDX_NAMES = ("train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1")


def _idx_files(mirrors: tuple[str, ...], folders: tuple[str, ...], *sha256: str) -> list[Published]:
    return [
        Published(f"{name}-ubyte.gz", mirrors, folders, f"sha256:{checksum}", of_content=True)
        for name, checksum in zip(IDX_NAMES, sha256, strict=True)
    ]


DATASETS = {
    "mnist": _idx_files(
        ("https://ossci-datasets.s3.amazonaws.com/mnist/", "http://yann.lecun.com/exdb/mnist/"),
        ("mnist", "MNIST/raw"),
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    ),
    "fashion_mnist": _idx_files(
        ("http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",),
        ("fashion_mnist", "fashion-mnist", "FashionMNIST/raw"),
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    ),
    "cifar10": [
        Published(
            "cifar-10-python.tar.gz",
            ("https://www.cs.toronto.edu/~kriz/",),
            ("cifar10",),
            "md5:c58f30108f718f92721af3b95e74349a",
        )
    ],
}


def open_dataset(name: str, size: Size | None, data_dirs: Sequence[Path]) -> Collection:
    paths = [fetch(published, data_dirs) for published in DATASETS[name]]
    arrays = _read_cifar(paths[0]) if name == "cifar10" else map(_read_idx, paths)
    train, train_labels, test, test_labels = arrays
    labels = {"train": train_labels, "test": test_labels}
    return open_arrays(name, {"train": train, "test": test}, labels, size)


def _read_idx(path: Path) -> Array:
    content = gzip.decompress(path.read_bytes())
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def _read_cifar(verified: Path) -> list[Array]:
    """The batches are pickles, which can run code: only `fetch` may supply the path."""
    batches = {}
    with tarfile.open(verified) as archive:
        for member in archive:
            if "_batch" in member.name and (file := archive.extractfile(member)):
                batches[Path(member.name).name] = pickle.load(file, encoding="latin1")
    arrays = []
    for prefix in ("data_batch", "test_batch"):
        part = [batches[name] for name in sorted(batches) if name.startswith(prefix)]
        arrays.append(np.concatenate([batch["data"] for batch in part]).reshape(-1, 3, 32, 32))
        arrays.append(np.concatenate([batch["labels"] for batch in part]))
    return arrays
