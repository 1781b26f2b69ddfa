"""The `rsvae` command. Each one imports what it needs, so that `--help` starts at once."""

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from rsvae.config.registry import EXTRACTORS, PRIOR, SAMPLERS
from rsvae.pipeline import commands
from rsvae.util.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

    from rsvae.data.collection import Collection
    from rsvae.models.model import Model
    from rsvae.util.pixels import Pixels

SOURCE = (
    "mnist, fashion_mnist, cifar10, a folder or archive of images, or an .npy or .npz file. "
    "Append :train or :test for one part."
)
Source = Annotated[str, Argument(metavar="SOURCE", help=SOURCE)]
Run = Annotated[Path, Argument(metavar="RUN", help="A folder written by `rsvae train`.")]
Images = Annotated[Path, Option(help="An image file for one sheet, an .npy, or a new folder.")]
Size = Annotated[int | None, Option(min=1, help="Resize and crop the images to this side.")]
White = Annotated[
    float | None, Option(help="The stored value that means white, as 4095 for 12 bits in 16.")
]
Network = Annotated[
    str | None, Option(help="FILE.py:NAME, for a run that was trained with a network of your own.")
]
Device = Annotated[
    Literal["auto", "any", "cuda", "cpu"],
    Option(envvar="RSVAE_DEVICE", help="auto and any use CUDA when it is present."),
]
CudaGraphs = Annotated[
    bool | None,
    Option(
        "--cuda-graphs/--no-cuda-graphs",
        envvar="RSVAE_CUDA_GRAPHS",
        help="Replay steps as CUDA graphs.",
        show_default="where `rsvae check` has proved them",
    ),
]
DataDirs = Annotated[
    list[Path] | None,
    Option("--data-dir", envvar="RSVAE_DATA_DIRS", help="Look here before any download."),
]

app = typer.Typer(
    help="Train, sample and score Radon-Sobolev auto-encoders and their rivals.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
def train(
    data: Annotated[str, Option(metavar="SOURCE", help=SOURCE)],
    out: Annotated[Path, Option(metavar="RUN", help="The folder for the run.")],
    model: Annotated[
        str, Option(help="rs, rs_exact, sw, cw, vae, wae_mmd... as in the config.")
    ] = "rs",
    epochs: Annotated[int | None, Option(help="By default the config's: 500.")] = None,
    seed: Annotated[
        int | None, Option(help="Decides the start, the batches and all noise.", show_default="0")
    ] = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change a setting, as in weight=10."),
    ] = None,
    config_file: Annotated[
        Path | None, Option("--config", help="YAML with models or datasets of your own.")
    ] = None,
    size: Size = None,
    white: White = None,
    data_dirs: DataDirs = None,
    device: Device = "auto",
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a finished run with other settings.")
    ] = False,
    cuda_graphs: CudaGraphs = None,
    checkpoint_seconds: Annotated[float, Option(min=0, help="Time between checkpoints.")] = 300,
) -> None:
    """Train a model. The same command resumes it, and more epochs extend it."""
    from rsvae.config import schema
    from rsvae.config.yaml_files import assignments
    from rsvae.data.prepare import load_split

    base, others = schema.in_use(), [config_file] if config_file else []
    known = schema.load(*others, base=base)
    names = ["the package's" if base == schema.SHIPPED else base, *others]
    print(f"config: {', then '.join(map(str, names))}", file=sys.stderr)
    dataset = data if data in known.dataset_settings else None
    given = {key: value for key, value in (("seed", seed), ("epochs", epochs)) if value is not None}
    overrides = given | assignments(changes or [])
    if dataset:
        known.require_effect([dataset], ignored=overrides)
    if points := [name for name, point in known.points.items() if point.method == model]:
        raise InputError(f"{model} has a grid: choose one of {', '.join(points)}")
    settings = known.settings(dataset, model, **overrides)
    if settings.weights != "trained":
        raise InputError(f"{model} is not trained: the workflow downloads the author's weights")
    schema.check_user_functions(settings)
    stored = known.data(data) if dataset else schema.DataSettings(source=data)
    folders = [*(data_dirs or []), *known.data_dirs]
    reading = stored.model_copy(
        update={"size": size or stored.size, "white": white or stored.white}
    )
    split = load_split(**reading.model_dump(), data_dirs=folders)

    from rsvae.config.paths import TRAINING_CODES
    from rsvae.evaluation import latents
    from rsvae.training import runs

    runs.train(
        settings,
        split.train,
        split.test,
        out,
        device=device,
        overwrite=overwrite,
        cuda_graphs="auto" if cuda_graphs is None else cuda_graphs,
        checkpoint_seconds=checkpoint_seconds,
    )
    trained = _load(out, device, settings.network.name)
    latents.save_training_latents(trained, out, split.train, out / TRAINING_CODES)


@app.command()
def sample(
    run: Run,
    out: Images,
    count: Annotated[int, Option(min=1, help="How many images.")] = 64,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="Decides the codes.")] = 0,
    sampler: Annotated[
        str, Option(help=f"Where the codes come from: {PRIOR}, {', '.join(SAMPLERS)}.")
    ] = PRIOR,
    data: Annotated[
        str | None,
        Option(metavar="SOURCE", help="Start the sampler from these, not the training images."),
    ] = None,
    white: White = None,
    data_dirs: DataDirs = None,
    network: Network = None,
    device: Device = "auto",
) -> None:
    """Draw new images from a trained model."""
    if sampler not in (PRIOR, *SAMPLERS):
        raise InputError(f"--sampler is one of {PRIOR}, {', '.join(SAMPLERS)}, not {sampler}")
    if data and sampler == PRIOR:
        raise InputError(f"--data needs --sampler {' or '.join(SAMPLERS)}")
    import torch

    from rsvae.data import export
    from rsvae.evaluation import latents, samplers

    model = _load(run, device, network)
    if sampler == PRIOR:
        export.save(samplers.sample_batches(model, count, seed), count, out)
        return
    if model.encoder is None:
        raise InputError(f"--sampler {sampler} needs an encoder, and {run} is a GAN")
    if data:
        codes = _encoded(model, _open_for(model, data, white, data_dirs, out))
        # A folder lists its images class by class.
        codes = codes[torch.randperm(len(codes), generator=torch.Generator().manual_seed(0))]
    else:
        codes = latents.load_training_latents(run)
    export.save(samplers.sample_batches(model, count, seed, sampler, codes), count, out)


@app.command()
def reconstruct(
    run: Run,
    source: Source,
    out: Images,
    count: Annotated[int, Option(min=1, help="How many of the first images.")] = 32,
    white: White = None,
    data_dirs: DataDirs = None,
    network: Network = None,
    device: Device = "auto",
) -> None:
    """Write images, each followed by its reconstruction."""
    from rsvae.data import export
    from rsvae.evaluation import latents

    model = _load(run, device, network)
    images = _open_for(model, source, white, data_dirs, out)
    images = images.only(images.members[:count])
    pairs = (export.paired(x, latents.reconstructions(model, x)) for x in _fitted(model, images))
    export.save(pairs, 2 * len(images), out, columns=2 * math.ceil(math.sqrt(len(images) / 2)))


@app.command()
def encode(
    run: Run,
    source: Source,
    out: Annotated[Path, Option(help="An .npy, with a row for each image in the source's order.")],
    white: White = None,
    data_dirs: DataDirs = None,
    network: Network = None,
    device: Device = "auto",
) -> None:
    """Write the latent codes of images."""
    if out.suffix != ".npy":
        raise InputError(f"{out} must end in .npy")
    import numpy as np

    from rsvae.util import files

    model = _load(run, device, network)
    codes = _encoded(model, _open_for(model, source, white, data_dirs, out))
    with files.replacing(out) as partial:
        np.save(partial, codes.numpy())


@app.command()
def score(
    real: Annotated[
        str, Argument(metavar="REAL", help=f"{SOURCE} Or pytorch-fid's .npz of mu and sigma.")
    ],
    generated: Annotated[
        list[str] | None, Argument(metavar="GENERATED...", help="One or more such sources.")
    ] = None,
    save_stats: Annotated[
        Path | None, Option(help="Write REAL's mu and sigma to this .npz, for pytorch-fid too.")
    ] = None,
    cache: Annotated[bool, Option(help="Keep REAL's features for the next call.")] = True,
    features: Annotated[
        str, Option(help=f"One of {', '.join(EXTRACTORS)}. Only inception gives FID.")
    ] = "inception",
    weights: Annotated[
        str | None,
        Option(help="A local file of weights; for dinov2, a folder or a Hugging Face name."),
    ] = None,
    precision: Annotated[
        Literal["float32", "bfloat16"], Option(help="bfloat16 changes the scores.")
    ] = "float32",
    size: Size = None,
    white: White = None,
    data_dirs: DataDirs = None,
    device: Device = "auto",
) -> None:
    """Print FID, KID with its standard error, precision, recall, density and coverage, as JSON."""
    from rsvae.data import sources
    from rsvae.evaluation import comparison, moments
    from rsvae.util import runtime

    names = [real, *(generated or [])]
    if features not in EXTRACTORS:
        raise InputError(f"--features is one of {', '.join(EXTRACTORS)}, not {features}")
    if not (generated or save_stats):
        raise InputError("name a GENERATED set to score, or a file for --save-stats")
    sets = [moments.read(name) or _open(name, size, white, data_dirs) for name in names]
    folders = [*(data_dirs or []), *sources.DATA_DIRS]
    network = comparison.Network(features, weights, folders, runtime.prepare(device), precision)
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
    from rsvae.data import description, open_images, sources

    images = open_images(
        source, size, white=white, data_dirs=[*(data_dirs or []), *sources.DATA_DIRS]
    )
    description.announce(images)
    return images


def _open_for(
    model: "Model", source: str, white: float | None, data_dirs: list[Path] | None, out: Path
) -> "Collection":
    if out.exists() and Path(source).exists() and out.samefile(source):
        raise InputError(f"{out} is the source, which would be lost")
    return _open(source, model.shape[1:], white, data_dirs)


def _encoded(model: "Model", images: "Collection") -> "Tensor":
    import torch

    return torch.cat([model.encode(batch).cpu() for batch in _fitted(model, images)])


def _fitted(model: "Model", images: "Collection") -> Iterator["Pixels"]:
    """The images in batches, with grey ones repeated for a colour model."""
    from rsvae.util.progress import progress

    if images.shape[0] > model.shape[0]:
        raise InputError(f"{images.name} has colour images, and the model takes grey ones")
    done = 0
    with progress(images.name, len(images), transient=True) as report:
        for batch in images.batches():
            yield batch.repeat(model.shape[0] // images.shape[0], axis=1)
            done += len(batch)
            report(done, "")
