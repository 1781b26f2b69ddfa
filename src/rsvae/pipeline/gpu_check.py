"""`rsvae check`: hold this machine's GPU against its CPU before any run relies on it."""

import math
import multiprocessing
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from rsvae.config import records, schema
from rsvae.config.experiment import Experiment
from rsvae.config.settings import Settings
from rsvae.data import open_images
from rsvae.pipeline import device_comparison
from rsvae.training import graph_checks
from rsvae.util import devices, files
from rsvae.util.code_hashes import hash_code
from rsvae.util.errors import InputError
from rsvae.util.gpus import visible_gpus
from rsvae.util.sizes import Shape

# Wide, to catch a wrong kernel and not a last digit.
TOLERANCE = {"float32": 0.02, "bfloat16": 0.1}
BUILT_IN_SHAPES = {"mnist": (1, 28, 28), "fashion_mnist": (1, 28, 28), "cifar10": (3, 32, 32)}


def check_here(overrides: list[Path], device: str) -> None:
    chosen = schema.load(*overrides, base=schema.in_use())
    check(Experiment.of(chosen), device)


def check(experiment: Experiment, device: str) -> None:
    print(devices.build())
    for card in visible_gpus():
        print(f"{card.name}, {card.megabytes:,} MB, driver {card.driver}")
    if devices.choose(device).type == "cpu":
        print("Jobs will use the CPU, which needs no proof.")
        return
    failed = [*_wrong_models(experiment), *_wrong_extractors(experiment)]
    if failed:
        raise InputError(
            f"the GPU does not give the CPU's results for {', '.join(failed)}: see above. "
            "`device: cpu` trains without it"
        )
    print("The GPU gives the CPU's results.")


def _wrong_models(experiment: Experiment) -> Iterator[str]:
    shapes = {dataset: _shape(experiment, dataset) for dataset in experiment.datasets}
    seen = set()
    with _Apart() as apart:
        for run in filter(experiment.is_trained, experiment.first_runs()):
            settings, shape, name = experiment.settings(run), shapes[run.dataset], "/".join(run[:2])
            kind = graph_checks.kind_of(
                settings, hash_code(*records.training_code(settings, shape))
            )
            if kind in seen:
                continue
            seen.add(kind)
            if fault := _fault(settings, shape):
                print(f"{name}: {fault}")
                yield name
                continue
            proof = graph_checks.proof(kind, torch.device("cuda"))
            if doubt := _doubt_of_graphs(apart, settings, shape):
                proof.unlink(missing_ok=True)
                print(f"{name}: agrees with the CPU. No CUDA graphs: {doubt}")
            else:
                files.write(proof, "")
                print(f"{name}: agrees with the CPU, and CUDA graphs with the plain step")


def _fault(settings: Settings, shape: Shape) -> str | None:
    try:
        expected = device_comparison.losses(settings, shape, "cpu", host_noise=True)
    except Exception:  # No fault of the GPU's. The run's own job will report it.
        return None
    try:
        found = device_comparison.losses(settings, shape, "cuda", host_noise=True)
    except Exception as error:
        return _first_line(error)
    # The user's code may draw in ways that HostNoise does not know, as dropout does.
    if settings.user_functions or _agree(found, expected, settings.precision):
        return None
    return f"the GPU gives {found}, and the CPU {expected}"


def _doubt_of_graphs(apart: "_Apart", settings: Settings, shape: Shape) -> str | None:
    if settings.user_functions:
        return "a graph would freeze any state of your own code"
    try:
        plain, graphed = (apart.losses(settings, shape, graphs) for graphs in (False, True))
    except Exception as error:
        return _first_line(error)
    return None if _agree(graphed, plain, settings.precision) else "they give other results"


def _wrong_extractors(experiment: Experiment) -> Iterator[str]:
    precision_of = experiment.config.precision_of
    used = ((n, precision_of(d)) for d in experiment.datasets for n in experiment.extractors(d))
    for name, precision in dict.fromkeys(used):
        with tempfile.TemporaryDirectory() as folder:
            weights = device_comparison.random_weights(
                name, Path(folder)
            ) or experiment.paths.extractor(name)
            if not weights.exists():
                print(
                    f"{name} features: not tried, since `snakemake fetch` has not got its weights"
                )
                continue
            cpu, gpu = (
                device_comparison.features(name, weights, one, precision) for one in ("cpu", "cuda")
            )
        gap = float((gpu - cpu).norm() / cpu.norm())
        print(f"{name} features: within {gap:.0e} of the CPU's")
        if not gap <= TOLERANCE[precision]:
            yield f"{name} features"


class _Apart:
    """A process for the graphs. It is replaced after a failure, which can leave CUDA unusable."""

    def __enter__(self) -> "_Apart":
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.shutdown()

    def losses(self, settings: Settings, shape: Shape, graphs: bool) -> list[float]:
        try:
            return self.pool.submit(
                device_comparison.losses, settings, shape, "cuda", graphs=graphs
            ).result()
        except Exception:
            self.pool.shutdown()
            self.__enter__()
            raise


def _shape(experiment: Experiment, dataset: str) -> Shape:
    data = experiment.config.data(dataset)
    if data.source in BUILT_IN_SHAPES and not data.size:  # Known without a download.
        return BUILT_IN_SHAPES[data.source]
    folders = experiment.config.data_dirs
    return open_images(data.source, data.size, white=data.white, data_dirs=folders).shape


def _agree(found: list[float], expected: list[float], precision: str) -> bool:
    """Where the reference itself diverges there is nothing to compare."""
    tolerance = TOLERANCE[precision]
    pairs = [(a, b) for a, b in zip(found, expected, strict=True) if math.isfinite(b)]
    return all(math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance) for a, b in pairs)


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]
