"""`rsvae check`: checks that this machine's GPUs give the same results as its CPU."""

import math
import multiprocessing
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import ParamSpec, TypeVar

from rsvae.config import records, schema
from rsvae.config.experiment import Experiment
from rsvae.config.settings import Settings
from rsvae.data import open_images
from rsvae.evaluation.extraction import tf32_marker
from rsvae.pipeline import device_comparison
from rsvae.training import graph_checks
from rsvae.util import devices, files
from rsvae.util.code_hashes import hash_code
from rsvae.util.errors import InputError, first_line
from rsvae.util.sizes import Shape

P = ParamSpec("P")
T = TypeVar("T")

# The relative error that is allowed. It is meant to catch a wrong kernel, not rounding.
TOLERANCE = {"float32": 0.02, "tf32": 0.03, "float16": 0.03, "bfloat16": 0.1}
BUILT_IN_SHAPES = {"mnist": (1, 28, 28), "fashion_mnist": (1, 28, 28), "cifar10": (3, 32, 32)}


def check_here(overrides: list[Path], device: str) -> None:
    """Run `check` on the current folder's config, with the YAML files `overrides` merged in."""
    check(Experiment.of(schema.load(*overrides, base=schema.in_use())), device)


def check(experiment: Experiment, device: str) -> None:
    """Compare one GPU of each type with the CPU, and raise an InputError if results differ.

    Args:
        experiment: Its models and feature networks are the ones that are compared.
        device: The setting `device`, which says whether the CPU may stand in for an unusable GPU.
    """
    print(devices.torch_build())
    usable, errors = devices.probe_gpus() if device != "cpu" else ([], [])
    if not usable:
        devices.check_cpu_is_allowed(device, errors)
        print("Jobs will use the CPU, so there is nothing to check.")
        return
    for error in errors:
        print(f"Skipping a GPU that torch cannot use: {error}")
    for gpu in {gpu.name: gpu for gpu in reversed(usable)}.values():
        print(f"cuda:{gpu.number}: {gpu.name}, {gpu.megabytes:,} MB")
        with closing(Worker(gpu)) as worker:
            failed = [*_failing_models(experiment, worker), *_failing_features(experiment, worker)]
        if failed:
            raise InputError(
                f"the {gpu.name} does not give the CPU's results for {', '.join(failed)}: see "
                "above. Hide it with CUDA_VISIBLE_DEVICES, or set `device: cpu`"
            )
    print("The GPU gives the CPU's results.")


class Worker:
    """The one process that uses a GPU during the check, as exclusive-process mode requires.

    It is replaced after an error, because a failed graph capture can leave CUDA unusable.
    """

    def __init__(self, gpu: devices.Gpu) -> None:
        self.gpu = gpu
        self.pool: ProcessPoolExecutor | None = None

    def run(self, function: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
        """Call the function in the worker process, where `cuda` means this worker's GPU."""
        self.pool = self.pool or ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), devices.open_gpu, (self.gpu.number,)
        )
        try:
            return self.pool.submit(function, *arguments, **options).result()
        except Exception:
            self.close()
            raise

    def close(self) -> None:
        if self.pool:
            self.pool.shutdown()
        self.pool = None


def _failing_models(experiment: Experiment, worker: Worker) -> Iterator[str]:
    """Yield the models that fail on the GPU, and record which of the others may use CUDA graphs."""
    shapes = {dataset: _image_shape(experiment, dataset) for dataset in experiment.datasets}
    seen = set()
    for run in filter(experiment.is_trained, experiment.first_runs()):
        settings, shape = experiment.settings(run), shapes[run.dataset]
        name = f"{run.dataset}/{run.model}"
        kind = graph_checks.kind_of(settings, hash_code(*records.training_code(settings, shape)))
        if kind in seen:
            continue
        seen.add(kind)
        try:
            expected = worker.run(device_comparison.losses, settings, shape, "cpu", host_noise=True)
        except Exception as error:  # Only this model's own jobs should fail, not the workflow.
            print(f"{name}: skipped, as it also fails on the CPU: {first_line(error)}")
            continue
        if problem := _gpu_problem(worker, settings, shape, expected):
            print(f"{name}: {problem}")
            yield name
            continue
        problem = _graph_problem(worker, settings, shape)
        _mark(graph_checks.marker_file(kind, worker.gpu.name), not problem)
        graphs = f"without CUDA graphs: {problem}" if problem else "with CUDA graphs"
        print(f"{name}: passed, {graphs}")


def _gpu_problem(worker: Worker, settings: Settings, shape: Shape, cpu: list[float]) -> str | None:
    try:
        gpu = worker.run(device_comparison.losses, settings, shape, "cuda", host_noise=True)
    except Exception as error:
        return first_line(error)
    # A user's code only has to run: it may draw other random numbers on a GPU, as dropout does.
    if settings.user_functions or _agree(gpu, cpu, settings.precision):
        return None
    return f"the GPU gives {gpu}, and the CPU {cpu}"


def _graph_problem(worker: Worker, settings: Settings, shape: Shape) -> str | None:
    if settings.user_functions:
        return "a graph would freeze any Python state in your own code"
    if not settings.optimizer.is_adam:
        return f"only Adam and AdamW are captured, and the optimizer is {settings.optimizer.name}"
    try:
        eager = worker.run(device_comparison.losses, settings, shape, "cuda", graphs=False)
        graphed = worker.run(device_comparison.losses, settings, shape, "cuda", graphs=True)
    except Exception as error:
        return first_line(error)
    return None if _agree(graphed, eager, settings.precision) else "they differ from eager mode"


def _failing_features(experiment: Experiment, worker: Worker) -> Iterator[str]:
    """Yield the feature networks whose outputs on the GPU differ from those on the CPU."""
    used = dict.fromkeys(
        (name, experiment.config.precision_of(dataset))
        for dataset in experiment.datasets
        for name in experiment.extractors(dataset)
    )
    for name, precision in used:
        with tempfile.TemporaryDirectory() as folder:
            weights = device_comparison.random_weights(name, Path(folder))
            weights = weights or experiment.paths.extractor(name)
            if not weights.exists():
                print(f"{name} features: skipped until `snakemake fetch` downloads the weights")
                continue
            error = worker.run(_feature_error, name, weights, precision)
        print(f"{name} features: relative error {error:.0e}")
        passed = error <= TOLERANCE[precision]
        if precision == "tf32":  # `rsvae score` defaults to TF32 only where it has passed.
            _mark(tf32_marker(name, worker.gpu.name), passed)
        if not passed:
            yield f"{name} features"


def _mark(marker: Path, passed: bool) -> None:
    if passed:
        files.write(marker, "")
    else:
        marker.unlink(missing_ok=True)


def _feature_error(extractor: str, weights: Path, precision: str) -> float:
    on_cpu = "bfloat16" if precision == "bfloat16" else "float32"
    cpu = device_comparison.features(extractor, weights, "cpu", on_cpu)
    gpu = device_comparison.features(extractor, weights, "cuda", precision)
    return float((gpu - cpu).norm() / cpu.norm())


def _image_shape(experiment: Experiment, dataset: str) -> Shape:
    data = experiment.config.data(dataset)
    if data.source in BUILT_IN_SHAPES and not data.size:  # Known without a download.
        return BUILT_IN_SHAPES[data.source]
    folders = experiment.config.data_dirs
    return open_images(data.source, data.size, white=data.white, data_dirs=folders).shape


def _agree(found: list[float], expected: list[float], precision: str) -> bool:
    """Compare within the tolerance, skipping expected values that are NaN or infinite."""
    tolerance = TOLERANCE[precision]
    pairs = [(a, b) for a, b in zip(found, expected, strict=True) if math.isfinite(b)]
    return all(math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance) for a, b in pairs)
