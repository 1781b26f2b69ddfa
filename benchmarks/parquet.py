"""Reading a folder of Hugging Face parquet files into one array, beside the `datasets` library."""

import io
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image
from pyarrow import parquet

from benchmarks.timing import Work, report_ratio, time_in_turns
from rsvae.data import open_images
from rsvae.util.pixels import Pixels

# The number of images, their side and their format: as in CIFAR-10, and as in a set of photos.
SETS = ((5000, 32, "PNG"), (500, 256, "JPEG"))
ROUNDS = 5


def write(folder: Path, count: int, side: int, image_format: str) -> None:
    """Writes smooth random images in the Hub's layout, with 100 rows in each row group."""
    random, images = np.random.default_rng(0), []
    for _ in range(count):
        coarse = Image.fromarray(random.integers(256, size=(8, 8, 3), dtype=np.uint8))
        coarse.resize((side, side)).save(content := io.BytesIO(), image_format)
        images.append({"bytes": content.getvalue(), "path": "image"})
    table = pa.table({"image": images, "label": np.arange(count) % 10})
    parquet.write_table(table, folder / "train-00000-of-00001.parquet", row_group_size=100)


def ours(folder: str) -> Work:
    return lambda: open_images(folder, to_load=True).load()


def with_datasets(folder: str, cached: bool) -> Work:
    """Returns work that reads the images. The library first converts them to its own cache."""
    import datasets

    datasets.disable_progress_bars()
    features = datasets.Features(image=datasets.Image(), label=datasets.Value("int64"))

    def work() -> Pixels:
        cache = f"{folder}/.cache" if cached else tempfile.mkdtemp(prefix=".", dir=folder)
        dataset = datasets.load_dataset(folder, split="train", features=features, cache_dir=cache)
        batches = dataset.iter(256)
        images = [np.asarray(image) for batch in batches for image in batch["image"]]
        return np.stack(images).transpose(0, 3, 1, 2).copy()

    return work


def run() -> None:
    for count, side, image_format in SETS:
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), count, side, image_format)
            peers = (partial(with_datasets, folder, cached) for cached in (False, True))
            (own, pixels), (first, expected), (again, _) = time_in_turns(
                partial(ours, folder), *peers, rounds=ROUNDS
            )
        assert np.array_equal(pixels, expected)
        work = f"Reading {count:,} {image_format}s of {side}×{side} from parquet"
        report_ratio(work, own, "datasets", first)
        report_ratio(work, own, "datasets, from its cache", again)
