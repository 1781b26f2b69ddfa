"""The `rsvae` command. Each one imports what it needs, so that `--help` starts at once."""

import json
import math
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from rsvae import steps
from rsvae.errors import InputError

if TYPE_CHECKING:
    from rsvae.data.collection import Collection
    from rsvae.models.model import Model

SOURCE = (
    "mnist, fashion_mnist, cifar10, a folder or archive of images, or an .npy or .npz file. "
    "Append :train or :test for one part."
)
Source = Annotated[str, Argument(metavar="SOURCE", help=SOURCE)]
Run = Annotated[Path, Argument(metavar="RUN", help="A folder written by `rsvae train`.")]
Images = Annotated[Path, Option(help="An image file for one sheet, an .npy, or a new folder.")]
Size = Annotated[int | None, Option(min=1, help="Resize and crop the images to this side.")]
Network = Annotated[
    str | None, Option(help="FILE.py:NAME, for a run that was trained with a network of your own.")
]

app = typer.Typer(
    help="Train, sample and score Radon-Sobolev auto-encoders and their rivals.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(steps.app, name="step", hidden=True)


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
    data_dirs: steps.DataDirs = None,
    device: steps.Device = "auto",
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a finished run with other settings.")
    ] = False,
    cuda_graphs: steps.CudaGraphs = False,
    checkpoint_seconds: Annotated[float, Option(min=0, help="Time between checkpoints.")] = 5,
) -> None:
    """Train a model. The same command resumes it, and more epochs extend it."""
    from rsvae import config
    from rsvae.data import open_images
    from rsvae.settings import check_sides

    known = config.load(*[config_file] if config_file else [])
    dataset = data if data in known.dataset_settings else None
    overrides = config.assignments(changes or [], seed=seed, epochs=epochs)
    settings = known.settings(dataset, model, **overrides)
    config.check_user_functions(settings)
    stored = known.data(data) if dataset else config.DataSettings(source=data)
    folders = [*(data_dirs or []), *known.data_dirs]
    images = open_images(stored.source, size or stored.size, data_dirs=folders, to_load=True)
    check_sides(*images.shape[1:])
    training, test = (part.load() for part in images.split(stored.split_seed, stored.holdout))

    import torch

    from rsvae import runtime
    from rsvae.training import run

    run.train(
        settings,
        torch.from_numpy(training),
        torch.from_numpy(test),
        out,
        device=runtime.prepare(device),
        overwrite=overwrite,
        cuda_graphs=cuda_graphs,
        checkpoint_seconds=checkpoint_seconds,
    )


@app.command()
def sample(
    run: Run,
    out: Images,
    count: Annotated[int, Option(min=1, help="How many images.")] = 64,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="Decides the codes.")] = 0,
    network: Network = None,
    device: steps.Device = "auto",
) -> None:
    """Draw new images from a trained model."""
    from rsvae.data import export
    from rsvae.models import outputs

    export.save(outputs.samples(_load(run, device, network), count, seed), count, out)


@app.command()
def reconstruct(
    run: Run,
    source: Source,
    out: Images,
    count: Annotated[int, Option(min=1, help="How many of the first images.")] = 32,
    data_dirs: steps.DataDirs = None,
    network: Network = None,
    device: steps.Device = "auto",
) -> None:
    """Write images, each followed by its reconstruction."""
    from rsvae.data import export
    from rsvae.models import outputs

    model = _load(run, device, network)
    images = _open_for(model, source, data_dirs, out)
    images = images.only(images.members[:count])
    pairs = (
        export.paired(x, outputs.reconstructions(model, x)) for x in outputs.fitted(model, images)
    )
    export.save(pairs, 2 * len(images), out, columns=2 * math.ceil(math.sqrt(len(images) / 2)))


@app.command()
def encode(
    run: Run,
    source: Source,
    out: Annotated[Path, Option(help="An .npy, with a row for each image in the source's order.")],
    data_dirs: steps.DataDirs = None,
    network: Network = None,
    device: steps.Device = "auto",
) -> None:
    """Write the latent codes of images."""
    if out.suffix != ".npy":
        raise InputError(f"{out} must end in .npy")
    import numpy as np

    from rsvae import files
    from rsvae.models import outputs

    model = _load(run, device, network)
    codes = outputs.codes(model, _open_for(model, source, data_dirs, out))
    with files.replacing(out) as partial:
        np.save(partial, codes)


@app.command()
def score(
    real: Annotated[str, Argument(metavar="REAL", help=SOURCE)],
    generated: Annotated[str, Argument(metavar="GENERATED", help="Another such source.")],
    features: Annotated[
        Literal["inception", "dinov2", "classifier"], Option(help="Only inception gives FID.")
    ] = "inception",
    weights: Annotated[
        str | None,
        Option(help="A local file of weights; for dinov2, a folder or a Hugging Face name."),
    ] = None,
    precision: Annotated[
        Literal["float32", "bfloat16"], Option(help="bfloat16 changes the scores.")
    ] = "float32",
    size: Size = None,
    data_dirs: steps.DataDirs = None,
    device: steps.Device = "auto",
) -> None:
    """Print FID, KID with its standard error, precision and recall, as JSON."""
    from rsvae import runtime
    from rsvae.data import open_images, sources
    from rsvae.metrics import features as extraction
    from rsvae.metrics.scores import scores
    from rsvae.pretrained import locate

    folders = [*(data_dirs or []), *sources.DATA_DIRS]
    both = [open_images(source, size, data_dirs=folders) for source in (real, generated)]
    for images in both:
        extraction.require_enough(images)
    chosen = runtime.prepare(device)
    extract = extraction.Extractor(features, locate(features, weights, folders), chosen, precision)
    values = scores(*map(extract, both))
    counts = {"real_images": len(both[0]), "generated_images": len(both[1])}
    print(json.dumps(values | counts | {"features": extract.origin}, indent=2))


@app.command()
def init(folder: Annotated[Path, Argument(help="A new or empty folder.")]) -> None:
    """Make a working copy of the workflow, with its config and the paper's sources."""
    from rsvae.sources import TEMPLATE

    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty")
    shutil.copytree(TEMPLATE, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    print(f"In {folder}, try: snakemake --cores 2 --configfile workflow/presets/quick.yaml")


@app.command()
def status(
    folder: Annotated[Path, Argument(help="results/, or one experiment's folder in it.")] = Path(
        "results"
    ),
) -> None:
    """Show how far each run of the workflow is."""
    from rsvae.report.status import show

    show(folder)


def main() -> None:
    try:
        app(prog_name="rsvae")
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")


def _load(run: Path, device: str, network: str | None) -> "Model":
    from rsvae import load_run, runtime

    return load_run(run, device=runtime.prepare(device), network=network)


def _open_for(model: "Model", source: str, data_dirs: list[Path] | None, out: Path) -> "Collection":
    from rsvae.data import open_images, sources

    if out.exists() and Path(source).exists() and out.samefile(source):
        raise InputError(f"{out} is the source, which would be lost")
    return open_images(source, model.shape[1:], data_dirs=[*(data_dirs or []), *sources.DATA_DIRS])
