"""The `rsvae` command. Each subcommand imports what it needs, so that `--help` starts quickly."""

import json
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from rsvae.config.registry import EXTRACTORS, PRIOR, SAMPLERS
from rsvae.pipeline import commands
from rsvae.util.errors import InputError

if TYPE_CHECKING:
    from rsvae.data.collection import Collection
    from rsvae.models.model import Model

SOURCE = (
    "mnist, fashion_mnist, cifar10, a folder or archive of images, a folder of parquet files or "
    "WebDataset shards, or an .npy, .npz or .parquet file. Append :train or :test for one part."
)
Source = Annotated[str, Argument(metavar="SOURCE", help=SOURCE)]
Run = Annotated[Path, Argument(metavar="RUN", help="The folder of a trained run.")]
Images = Annotated[Path, Option(help="An image file for one sheet, an .npy, or a new folder.")]
Size = Annotated[
    int | None, Option(min=1, help="Resize and crop the images to a square of this side.")
]
White = Annotated[
    float | None, Option(help="The stored value that means white, e.g. 4095 for 12-bit data.")
]
Network = Annotated[
    str | None, Option(help="FILE.py:NAME, if the run was trained with your own network.")
]
Label = Annotated[
    str | None,
    Option(help="For a conditional model: the class of all the images, by name or number."),
]
Device = Annotated[
    Literal["auto", "any", "cuda", "cpu"],
    Option(envvar="RSVAE_DEVICE", help="auto and any use a GPU if there is one."),
]
CudaGraphs = Annotated[
    bool | None,
    Option(
        "--cuda-graphs/--no-cuda-graphs",
        envvar="RSVAE_CUDA_GRAPHS",
        help="Run training steps as CUDA graphs, which is faster.",
        show_default="on if `rsvae check` has passed for this GPU",
    ),
]
DataDirs = Annotated[
    list[Path] | None,
    Option("--data-dir", envvar="RSVAE_DATA_DIRS", help="Search here before downloading."),
]

app = typer.Typer(
    help="Train, sample and score Radon-Sobolev auto-encoders and other generative models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
def train(
    data: Annotated[str, Option(metavar="SOURCE", help=SOURCE)],
    out: Annotated[Path, Option(metavar="RUN", help="The folder to write the run to.")],
    model: Annotated[
        str, Option(help="A model of the config: rs, rs_exact, sw, cw, vae, wae_mmd...")
    ] = "rs",
    epochs: Annotated[int | None, Option(help="By default as in the config: 500.")] = None,
    seed: Annotated[
        int | None, Option(help="Seeds the initial weights, batches and noise.", show_default="0")
    ] = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change a setting, e.g. weight=10."),
    ] = None,
    config_file: Annotated[
        Path | None, Option("--config", help="YAML with your own models or datasets.")
    ] = None,
    size: Size = None,
    white: White = None,
    holdout: Annotated[
        int | None,
        Option(help="Hold out this many training images as the test set. `select` needs it."),
    ] = None,
    data_dirs: DataDirs = None,
    device: Device = "auto",
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a finished run that has other settings.")
    ] = False,
    cuda_graphs: CudaGraphs = None,
    checkpoint_seconds: Annotated[float, Option(min=0, help="Seconds between checkpoints.")] = 300,
) -> None:
    """Train a model. Run the same command to resume, or with more epochs to train further."""
    from rsvae.config.yaml_files import assignments, read

    if config_file:
        read(config_file)  # This refuses a broken file before the seconds of importing torch.
    from rsvae.training import api

    given = {"seed": seed, "epochs": epochs, "size": size, "white": white, "holdout": holdout}
    settings: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    settings |= assignments(changes or [])
    options: dict[str, Any] = {
        "source": data,
        "model": model,
        "out": out,
        "labels": None,
        "config": config_file,
        "data_dirs": data_dirs or [],
        "device": device,
        "overwrite": overwrite,
        "cuda_graphs": "auto" if cuda_graphs is None else cuda_graphs,
        "checkpoint_seconds": checkpoint_seconds,
    }
    if misplaced := options.keys() & settings.keys():
        raise InputError(f"{min(misplaced)}: unknown key for --set: see `rsvae train --help`")
    api.train(**options, **settings)


@app.command()
def sample(
    run: Run,
    out: Images,
    count: Annotated[
        int | None,
        Option(min=1, help="The number of images.", show_default="64, or 8 with --by-class"),
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="Seeds the latents.")] = 0,
    sampler: Annotated[
        str, Option(help=f"Where the latents come from: {PRIOR}, {', '.join(SAMPLERS)}.")
    ] = PRIOR,
    data: Annotated[
        str | None,
        Option(metavar="SOURCE", help="Give the sampler these images, not the training set."),
    ] = None,
    label: Label = None,
    by_class: Annotated[
        bool,
        Option("--by-class", help="For a conditional model: draw --count images of each class."),
    ] = False,
    white: White = None,
    data_dirs: DataDirs = None,
    network: Network = None,
    device: Device = "auto",
) -> None:
    """Generate images with a trained model."""
    if sampler not in (PRIOR, *SAMPLERS):
        raise InputError(f"--sampler is one of {PRIOR}, {', '.join(SAMPLERS)}, not {sampler}")
    if data and sampler == PRIOR:
        raise InputError(f"--data needs --sampler {' or '.join(SAMPLERS)}")
    if by_class and (label is not None or sampler != PRIOR):
        raise InputError("--by-class draws every class from the prior: remove --label or --sampler")
    import torch

    from rsvae.data import export
    from rsvae.evaluation import encoding, latents, samplers

    model = _load(run, device, network)
    if by_class:
        encoding.require_conditional(run, model, "--by-class")
        count = count or latents.SAMPLES_PER_CLASS
        rows = latents.class_samples(model, model.classes, count, seed)
        export.save(rows, model.classes * count, out, columns=count)
        return
    number = None if label is None else encoding.class_number(run, model, label)
    if sampler == PRIOR:
        encoded = None
    elif model.encoder is None:
        raise InputError(f"--sampler {sampler} needs an encoder, and {run} is a GAN")
    elif data:
        images = _open_for(model, data, white, data_dirs, out)
        # If the source has labels, --label selects its images. Otherwise it gives their class.
        encoded = encoding.encode(run, model, images, None if images.classes else label)
        # Shuffled, because a folder lists its images by class and gmm fits only the first ones.
        generator = torch.Generator().manual_seed(0)
        encoded = encoded.rows(torch.randperm(len(encoded.values), generator=generator))
    else:
        encoded = latents.load_training_latents(run)
    count = count or 64
    export.save(samplers.sample_batches(model, count, seed, sampler, encoded, number), count, out)


@app.command()
def reconstruct(
    run: Run,
    source: Source,
    out: Images,
    count: Annotated[int, Option(min=1, help="How many images, starting from the first.")] = 32,
    label: Label = None,
    white: White = None,
    data_dirs: DataDirs = None,
    network: Network = None,
    device: Device = "auto",
) -> None:
    """Write images, each followed by its reconstruction."""
    from rsvae.data import export
    from rsvae.evaluation import encoding

    model = _load(run, device, network)
    images = _open_for(model, source, white, data_dirs, out)
    images = images.subset(images.indices[:count])
    pairs = encoding.reconstruction_pairs(run, model, images, label)
    export.save(pairs, 2 * len(images), out, columns=2 * math.ceil(math.sqrt(len(images) / 2)))


@app.command()
def encode(
    run: Run,
    source: Source,
    out: Annotated[Path, Option(help="An .npy, with a row for each image in the source's order.")],
    label: Label = None,
    white: White = None,
    data_dirs: DataDirs = None,
    network: Network = None,
    device: Device = "auto",
) -> None:
    """Encode images, and write their latents."""
    if out.suffix != ".npy":
        raise InputError(f"{out} must end in .npy")
    import numpy as np

    from rsvae.evaluation import encoding
    from rsvae.util import files

    model = _load(run, device, network)
    latents = encoding.encode(run, model, _open_for(model, source, white, data_dirs, out), label)
    with files.replacing(out) as partial:
        np.save(partial, latents.values.numpy())


@app.command()
def score(
    real: Annotated[
        str, Argument(metavar="REAL", help=f"{SOURCE} Or pytorch-fid's .npz of mu and sigma.")
    ],
    generated: Annotated[
        list[str] | None,
        Argument(metavar="GENERATED...", help="One or more sets, given like REAL."),
    ] = None,
    save_stats: Annotated[
        Path | None, Option(help="Write REAL's mu and sigma to an .npz in pytorch-fid's format.")
    ] = None,
    cache: Annotated[bool, Option(help="Cache REAL's features for the next call.")] = True,
    features: Annotated[
        str, Option(help=f"One of {', '.join(EXTRACTORS)}. Only inception gives FID.")
    ] = "inception",
    weights: Annotated[
        str | None,
        Option(help="A local weights file; for dinov2, a folder or a Hugging Face name."),
    ] = None,
    precision: Annotated[
        Literal["float32", "tf32", "float16", "bfloat16"] | None,
        Option(
            help="The precision of the network. float16 and bfloat16 change the scores.",
            show_default="tf32 on a GPU where `rsvae check` has passed, else float32",
        ),
    ] = None,
    compiled: Annotated[
        bool, Option("--compile", help="Run the network through torch.compile.")
    ] = False,
    size: Size = None,
    white: White = None,
    data_dirs: DataDirs = None,
    device: Device = "auto",
) -> None:
    """Print FID, KID with its standard error, precision, recall, density and coverage, as JSON."""
    from rsvae.data import sources
    from rsvae.evaluation import comparison
    from rsvae.util import runtime

    names = [real, *(generated or [])]
    if features not in EXTRACTORS:
        raise InputError(f"--features is one of {', '.join(EXTRACTORS)}, not {features}")
    if not (generated or save_stats):
        raise InputError("name a GENERATED set to score, or a file for --save-stats")
    sets = [
        comparison.read_statistics(name) or _open(name, size, white, data_dirs) for name in names
    ]
    folders = [*(data_dirs or []), *sources.DATA_DIRS]
    network = comparison.Network(
        features, weights, folders, runtime.prepare(device), precision, compiled
    )
    records = comparison.compare(sets, network, save_stats, cache=cache)
    if records:
        print(json.dumps(records if records[1:] else records[0], indent=2))


app.add_typer(commands.app)


def main() -> None:
    try:
        app(prog_name="rsvae")
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")


def _load(run: Path, device: str, network: str | None) -> "Model":
    from rsvae import load_run
    from rsvae.util import runtime

    return load_run(run, device=runtime.prepare(device), network=network)


def _open(
    source: str,
    size: int | tuple[int, int] | None,
    white: float | None,
    data_dirs: list[Path] | None,
) -> "Collection":
    from rsvae.data import collection, open_images, sources

    images = open_images(
        source, size, white=white, data_dirs=[*(data_dirs or []), *sources.DATA_DIRS]
    )
    collection.announce(images)
    return images


def _open_for(
    model: "Model", source: str, white: float | None, data_dirs: list[Path] | None, out: Path
) -> "Collection":
    """Opens a source at the model's image size, unless writing `out` would replace it."""
    from rsvae.data.sources import without_part

    path = Path(without_part(source)).expanduser()
    if out.exists() and path.exists() and out.samefile(path):
        raise InputError(f"{out} is the source, which would be lost: give --out another name")
    return _open(source, model.shape[1:], white, data_dirs)
