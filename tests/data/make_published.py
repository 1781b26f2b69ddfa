"""Writes published.tar.xz into the current folder, with `datasets` 4.1 and `webdataset` 1.0."""

import io
import tarfile
import tempfile
from pathlib import Path

from PIL import Image

# An image's shade identifies it, and its class is `shade % 3`.
SHADES = {"train": range(100, 112), "validation": range(150, 156), "test": range(200, 204)}
NAMES = ["zebra", "ant", "moth", "unused"]


def image(shade):
    return Image.new("RGB", (16, 16), (shade, 0, 255))


def write(root):
    import datasets
    import webdataset

    label = datasets.ClassLabel(names=NAMES)
    features = datasets.Features(img=datasets.Image(), label=label, id=datasets.Value("int32"))
    for split, shades in SHADES.items():
        labels = [-1 if split == "test" else shade % 3 for shade in shades]
        columns = {"img": [*map(image, shades)], "label": labels, "id": [*shades]}
        dataset = datasets.Dataset.from_dict(columns, features)
        for index in range(2):
            name = f"parquet/data/{split}-{index:05}-of-00002.parquet"
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            dataset.shard(2, index).to_parquet(root / name)
        (root / "webdataset").mkdir(exist_ok=True)
        with webdataset.ShardWriter(f"{root}/webdataset/set-{split}-%06d.tar", 8) as shards:
            for shade in shades:
                sample = {"png": image(shade), "cls": 5 * (shade % 3), "json": {}}
                shards.write({"__key__": f"{split}/{shade}", **sample})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, tarfile.open("published.tar.xz", "w:xz") as tar:
        write(Path(folder))
        for path in sorted(Path(folder).rglob("*.*")):
            member = tarfile.TarInfo(str(path.relative_to(folder)))
            member.size = path.stat().st_size
            tar.addfile(member, io.BytesIO(path.read_bytes()))
