"""`rsvae.train`, which trains one model outside the workflow. `rsvae train` calls it."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from pydantic import ValidationError
from torch import Tensor

from rsvae.config import schema, yaml_files
from rsvae.config.paths import TRAINING_CODES
from rsvae.config.settings import Settings
from rsvae.data.cache import prepared
from rsvae.data.pixel_range import Array
from rsvae.evaluation import latents
from rsvae.models.model import Model
from rsvae.models.saved import load_run
from rsvae.training import runs
from rsvae.util import runtime
from rsvae.util.errors import InputError, one_line

DATA_KEYS = ("size", "white", "split_seed", "holdout")


def train(
    source: str | Path | Tensor | ArrayLike,
    model: str = "rs",
    *,
    out: str | Path,
    labels: Tensor | ArrayLike | None = None,
    config: str | Path | None = None,
    data_dirs: Sequence[str | Path] = (),
    device: str = "auto",
    overwrite: bool = False,
    cuda_graphs: bool | str = "auto",
    checkpoint_seconds: float = 300,
    **settings: Any,
) -> Model:
    """Trains a model into the folder `out`, and returns it in evaluation mode, on its device.

    Calling it again resumes an interrupted run. A finished run is loaded without training.

    Args:
        source: A source as in `rsvae.data.load_images`, a dataset of the config, or an array or
            tensor of images. Without a split of its own, a random sixth is kept for testing.
        model: A model of the config, such as `rs`, `sw` or `vae`.
        out: The run's folder.
        labels: For an array, a class number, a string or a one-hot row for each image. Strings
            are numbered from 0 in sorted order.
        config: A YAML file with your own models or datasets.
        data_dirs: Folders to search for a built-in dataset before downloading it.
        device: `auto`, `any`, `cuda` or `cpu`.
        overwrite: Whether to replace a finished run that has other settings, images or code.
        cuda_graphs: True, False, or `auto` to use CUDA graphs where `rsvae check` has passed.
        checkpoint_seconds: The time between checkpoints.
        settings: Any setting of training, such as `epochs=20`, `seed=1` or `augment=["flip"]`,
            and a dataset's `size`, `white`, `split_seed` and `holdout`.
    """
    base, others = schema.in_use(), [Path(config)] if config else []
    known, out = schema.load(*others, base=base), Path(out).expanduser()
    names = ["the package's default" if base == schema.SHIPPED else base, *others]
    print(f"config: {', then '.join(map(str, names))}", file=sys.stderr)

    dataset = source if isinstance(source, str) and source in known.dataset_settings else None
    reading = known.data(dataset).model_dump() if dataset else {"source": ""}
    reading |= {key: settings.pop(key) for key in DATA_KEYS if key in settings}
    try:
        data = schema.DataSettings(**reading)
    except ValidationError as error:
        raise one_line(error) from None
    chosen = _settings(known, dataset, model, settings)
    chosen.check_holdout(data.holdout)
    if device not in ("auto", "any", "cuda", "cpu"):
        raise InputError(f"device must be auto, any, cuda or cpu, not {device!r}")
    images: str | Array
    if isinstance(source, str):
        images = data.source or source
    elif isinstance(source, Path):
        images = str(source.absolute())  # So that Path("mnist") is not the built-in dataset.
    else:
        images = _as_array(source)

    with _restoring_torch():
        chosen_device = runtime.prepare(device)
        split = prepared(
            images,
            None if labels is None else _as_array(labels),
            **data.model_dump(exclude={"source"}),
            data_dirs=[*map(Path, data_dirs), *known.data_dirs],
        )
        runs.train(
            chosen,
            split.images,
            split.test_images,
            out,
            labels=split.labels,
            test_labels=split.test_labels,
            hashes={name: split.summary[name] for name in ("data_sha256", "labels_sha256")},
            class_names=split.summary["read"]["classes"],
            holdout=data.holdout,
            device=device,
            overwrite=overwrite,
            cuda_graphs=cuda_graphs,
            checkpoint_seconds=checkpoint_seconds,
        )
        trained = load_run(out, device=chosen_device, network=chosen.network.name)
        latents.save_training_latents(
            trained, out, split.images, split.labels, out / TRAINING_CODES
        )
    return trained


def _settings(
    config: schema.Config, dataset: str | None, model: str, changes: dict[str, Any]
) -> Settings:
    """Returns the model's settings with `changes`, whose keys may be dotted, as `penalty.s` is."""
    nested = (yaml_files.nested(key, value) for key, value in changes.items())
    overrides: dict[str, Any] = reduce(yaml_files.merged, nested, {})
    if dataset:
        config.require_effect([dataset], ignored=overrides)
    if points := [name for name, point in config.points.items() if point.method == model]:
        raise InputError(f"{model} has a grid: choose one of {', '.join(points)}")
    settings = config.settings(dataset, model, **overrides)
    if settings.weights != "trained":
        raise InputError(f"{model} is not trained: the workflow downloads the author's weights")
    schema.check_user_functions(settings)
    return settings


def _as_array(values: Tensor | ArrayLike) -> Array:
    return values.numpy(force=True) if isinstance(values, Tensor) else np.asanyarray(values)


@contextmanager
def _restoring_torch() -> Iterator[None]:
    """Sets torch's global state to its defaults, and restores the caller's afterwards."""
    dtype, flushed_subnormals = torch.get_default_dtype(), sys.float_info.min / 2 == 0
    # Asking for a GPU's random state would initialise CUDA, so only one in use is restored.
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    torch.set_default_dtype(torch.float32)
    try:
        with torch.random.fork_rng(gpus), torch.enable_grad(), _full_precision():
            yield
    finally:
        torch.set_default_dtype(dtype)
        torch.set_flush_denormal(flushed_subnormals)


@contextmanager
def _full_precision() -> Iterator[None]:
    """Keeps float32 from running as TF32 or bfloat16, and then restores the caller's flags.

    torch has an older and a newer set of flags, and refuses to read the older if they disagree.
    """
    backends: Any = torch.backends
    on_gpu = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn
    operations = [*on_gpu, backends.mkldnn.matmul, backends.mkldnn.conv]
    newer = [operation.fp32_precision for operation in operations]
    matmul, cudnn = "highest", True
    with suppress(RuntimeError):
        matmul = torch.get_float32_matmul_precision()
    with suppress(RuntimeError):
        cudnn = backends.cudnn.allow_tf32
    torch.set_float32_matmul_precision("highest")
    backends.mkldnn.conv.fp32_precision = "ieee"
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(matmul)
        backends.cudnn.allow_tf32 = cudnn
        for operation, precision in zip(operations, newer, strict=True):
            operation.fp32_precision = precision
