"""`rsvae step ...`: the commands that the workflow's rules call, one for each kind of file."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Device = Annotated[
    Literal["auto", "any", "cuda", "cpu"],
    typer.Option(envvar="RSVAE_DEVICE", help="auto and any use CUDA when it is present."),
]
CudaGraphs = Annotated[
    bool,
    typer.Option("--cuda-graphs", envvar="RSVAE_CUDA_GRAPHS", help="Replay steps as CUDA graphs."),
]
DataDirs = Annotated[
    list[Path] | None,
    typer.Option("--data-dir", envvar="RSVAE_DATA_DIRS", help="Look here before any download."),
]

app = typer.Typer(help=__doc__)


@app.command()
def data(settings: str, folder: Path, data_dirs: DataDirs = None) -> None:
    from rsvae.config import DataSettings
    from rsvae.data.prepare import prepare

    prepare(DataSettings.model_validate_json(settings), folder, data_dirs or [])


@app.command()
def weights(network: str, out: Path, named: str = "", data_dirs: DataDirs = None) -> None:
    from rsvae import files
    from rsvae.pretrained import DINOV2_FILES, locate

    found = locate(network, named, data_dirs or [])
    copies = {found / name: out / name for name in DINOV2_FILES} if found.is_dir() else {found: out}
    for source, target in copies.items():
        files.copy(source, target)
    if network == "inception":
        from rsvae.metrics.inception import Inception

        Inception(found)  # A wrong file is refused now, and not after the training.


@app.command()
def train(
    settings: str,
    images: Path,
    test_images: Path,
    run: Path,
    device: Device = "auto",
    cuda_graphs: CudaGraphs = False,
) -> None:
    from rsvae import runtime
    from rsvae.data import load_images
    from rsvae.settings import Settings
    from rsvae.training.run import train

    chosen = runtime.prepare(device)
    parsed, data = Settings.model_validate_json(settings), load_images(images)
    train(parsed, data, load_images(test_images), run, device=chosen, cuda_graphs=cuda_graphs)


@app.command()
def samples(
    run: Path, test_images: Path, count: int, seed: int, network: str, out: Path, sheets: Path
) -> None:
    import numpy as np

    from rsvae import files, load_run, runtime
    from rsvae.data import export
    from rsvae.models import outputs

    model = load_run(run, device=runtime.prepare("cpu"), network=network)
    export.save(outputs.samples(model, count, seed), count, out)
    shown = outputs.sheets(model, np.load(test_images, mmap_mode="r"), seed)
    with files.replacing(sheets) as partial:
        np.savez_compressed(partial, allow_pickle=False, **shown)


@app.command()
def classifier(
    images: Path, labels: Path, out: Path, record: Path, device: Device = "auto"
) -> None:
    import numpy as np
    import torch

    from rsvae import files, runtime
    from rsvae.data import load_images
    from rsvae.metrics.classifier import train

    chosen, classes = runtime.prepare(device), torch.from_numpy(np.load(labels))
    files.write_json(record, train(load_images(images), classes, out, chosen))


@app.command()
def features(
    network: str,
    weights: Path,
    precision: str,
    images: Path,
    count: int,
    out: Path,
    device: Device = "auto",
) -> None:
    from rsvae import runtime
    from rsvae.data import open_images
    from rsvae.metrics.features import Extractor

    extract = Extractor(network, weights, runtime.prepare(device), precision)
    source = open_images(images)
    extract(source.only(source.members[:count])).save(out)


@app.command()
def score(real: Path, generated: Path, out: Path) -> None:
    from rsvae import files
    from rsvae.metrics.features import Features
    from rsvae.metrics.scores import scores

    a, b = Features.load(real), Features.load(generated)
    counts = {"real_images": len(a.values), "samples": len(b.values)}
    files.write_json(out, {"scores": scores(a, b), **counts, "features": a.origin})


@app.command()
def study(name: str, out: Path) -> None:
    from importlib import import_module

    from rsvae import files

    files.write(out, import_module(f"rsvae.studies.{name}").run().to_csv(index=False))


@app.command()
def schema() -> None:
    import json

    from rsvae import config

    print(json.dumps(config.schema(), indent=1))


@app.command()
def experiment(config: str, out: Path) -> None:
    from rsvae.config import Config
    from rsvae.experiment import Experiment

    Experiment(Config.model_validate_json(config), out.parent).save(out)


@app.command()
def report(experiment: Path, name: str, out: Path) -> None:
    from rsvae.experiment import Experiment
    from rsvae.report.catalogue import catalogue

    results = Experiment.load(experiment)
    catalogue(results)[name].make(results, out)


@app.command()
def paper(experiment: Path, sources: Path, out: Path) -> None:
    from rsvae.experiment import Experiment
    from rsvae.report import paper

    (paper.build if out.suffix == ".pdf" else paper.pack)(Experiment.load(experiment), sources, out)


@app.command()
def merge(experiment: Path, base: Path, preset: Path, folder: Path) -> None:
    from rsvae import config
    from rsvae.experiment import Experiment
    from rsvae.report.reference import merge

    runs = merge(Experiment.load(experiment), Experiment(config.load(base, preset), folder))
    print(f"Merged into {folder}: {', '.join(map(str, runs)) or 'nothing, as no run is finished'}")


@app.command()
def reference(folder: Path, sources: Path) -> None:
    from rsvae.report.reference import build

    build(folder, sources)
