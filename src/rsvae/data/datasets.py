"""Reads MNIST, Fashion-MNIST and CIFAR-10, downloaded from the URLs that torchvision lists."""

import gzip
import pickle
import sys
import tarfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rsvae.data.arrays import open_arrays
from rsvae.data.collection import Collection, ReadOptions
from rsvae.data.pixel_range import Array
from rsvae.util.downloads import Download, fetch, find

IDX_NAMES = ("train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1")


def _idx_files(mirrors: tuple[str, ...], folders: tuple[str, ...], *sha256: str) -> list[Download]:
    return [
        Download(f"{name}-ubyte.gz", mirrors, folders, f"sha256:{checksum}", decompress=True)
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
        Download(
            "cifar-10-python.tar.gz",
            ("https://www.cs.toronto.edu/~kriz/",),
            ("cifar10",),
            "md5:c58f30108f718f92721af3b95e74349a",
        )
    ],
}
# The files in CIFAR-10's archive, which torchvision leaves unpacked.
CIFAR_BATCHES = [
    Download(name, (), ("cifar-10-batches-py", "cifar10/cifar-10-batches-py"), f"md5:{checksum}")
    for name, checksum in {
        "data_batch_1": "c99cafc152244af753f735de768cd75f",
        "data_batch_2": "d4bba439e000b95fd0a9bffe97cbabec",
        "data_batch_3": "54ebc095f3ab1f0389bbae665268c751",
        "data_batch_4": "634d18415352ddfa80567beed471001a",
        "data_batch_5": "482c414d41f54cd18b22e5b47cb7c3cb",
        "test_batch": "40351d587109b95175f43aff81a1287e",
    }.items()
]


def open_dataset(name: str, options: ReadOptions, data_dirs: Sequence[Path]) -> Collection:
    """Opens a dataset's training images. Its test images are available through `part`."""
    if name == "cifar10":
        arrays = _join_cifar(_unpacked_cifar(data_dirs) or _packed_cifar(data_dirs))
    else:
        arrays = [_read_idx(fetch(download, data_dirs)) for download in DATASETS[name]]
    train, train_labels, test, test_labels = arrays
    labels = {"train": train_labels, "test": test_labels}
    images = open_arrays(name, {"train": train, "test": test}, labels, options)
    return replace(
        images,
        indices=images.parts["train"],
        split_origin="as published",
        selection="its training images, as published",
    )


def _read_idx(path: Path) -> Array:
    content = gzip.decompress(path.read_bytes())
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def _unpacked_cifar(data_dirs: Sequence[Path]) -> dict[str, Any]:
    """Returns all the batches, or none. Pickles can run code, so each is verified first."""
    batches = {}
    for download in CIFAR_BATCHES:
        verified = find(download, data_dirs)
        if verified is None:
            for damaged in filter(Path.exists, download.places(data_dirs)):
                print(f"passing over {damaged} (wrong checksum)", file=sys.stderr)
            return {}
        batches[download.name] = pickle.loads(verified.read_bytes(), encoding="latin1")
    return batches


def _packed_cifar(data_dirs: Sequence[Path]) -> dict[str, Any]:
    batches = {}
    with tarfile.open(fetch(DATASETS["cifar10"][0], data_dirs)) as verified:
        for member in verified:
            if "_batch" in member.name and (file := verified.extractfile(member)):
                batches[Path(member.name).name] = pickle.load(file, encoding="latin1")
    return batches


def _join_cifar(batches: dict[str, Any]) -> list[Array]:
    arrays = []
    for prefix in ("data_batch", "test_batch"):
        part = [batches[name] for name in sorted(batches) if name.startswith(prefix)]
        arrays.append(np.concatenate([batch["data"] for batch in part]).reshape(-1, 3, 32, 32))
        arrays.append(np.concatenate([batch["labels"] for batch in part]))
    return arrays
