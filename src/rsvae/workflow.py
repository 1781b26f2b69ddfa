"""What the rules need to know, worked out here so that they hold no logic. Imports no torch."""

import math
import os
import shlex
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn

from rsvae import sources
from rsvae.config import REAL_IMAGES, check_user_functions, parse
from rsvae.data.sources import fingerprint, locate
from rsvae.errors import InputError
from rsvae.experiment import Experiment, Run
from rsvae.pretrained import INCEPTION
from rsvae.report.catalogue import REQUIREMENTS, Product, catalogue
from rsvae.settings import Settings

Wildcards = Any
# The feature networks that are downloaded, and their files in an experiment.
PRETRAINED = {"inception": "inception.pth", "dinov2": "dinov2"}


class Plan:
    """A checked config, as the inputs, parameters and resources of jobs."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.config = config = parse(values)
        self.experiment = Experiment(config, Path("results") / config.experiment)
        if not self.experiment.runs():
            raise InputError("models: none of them is trained on any of `datasets`")
        self.products = catalogue(self.experiment)
        self.gpus = int(config.device != "cpu")
        for dataset in config.datasets:
            locate(config.dataset_settings[dataset].source)
        for run in self.experiment.first_runs():
            check_user_functions(self.experiment.settings(run))
        if "inception" in self.experiment.networks() and config.fid_weights:
            weights = config.fid_weights.expanduser()
            if not weights.is_file():
                raise InputError(
                    f"fid_weights: {weights} is missing. Put {INCEPTION.name} there, "
                    "or set fid_weights to null to download it"
                )

    def shell_prefix(self, *, conda: bool) -> str:
        """Defines `rsvae` for every job. What is set here is no parameter, so it reruns nothing."""
        python = "python" if conda else sys.executable
        variables = {
            "RSVAE_DEVICE": self.config.device,
            "RSVAE_CUDA_GRAPHS": str(self.config.cuda_graphs),
            "RSVAE_DATA_DIRS": os.pathsep.join(map(str, self.config.data_dirs)),
        }
        exports = shlex.join(f"{name}={value}" for name, value in variables.items())
        command = shlex.join([python, "-P", str(sources.PACKAGE / "__main__.py")])
        prefix = f'set -euo pipefail; export {exports}; rsvae() {{ {command} "$@"; }}; '
        return prefix.replace("{", "{{").replace("}", "}}")  # Snakemake formats it.

    def settings(self, job: Wildcards) -> Settings:
        return self.experiment.settings(Run(job.dataset, job.model, int(job.seed)))

    def training_code(self, job: Wildcards) -> list[str]:
        return _portable(sources.training_code(self.settings(job)))

    def data_fingerprint(self, job: Wildcards) -> str:
        return fingerprint(self.config.dataset_settings[job.dataset].source)

    def named_weights(self, network: str) -> str:
        named = self.config.dinov2 if network == "dinov2" else self.config.fid_weights
        return os.path.expanduser(named or "")  # noqa: PTH111, as a model's name is no path

    def local_weights(self, network: str) -> list[str]:
        """The user's own copy of the weights, if there is one."""
        named = self.named_weights(network)
        if network == "dinov2":
            return [str(path) for path in Path(named).glob("model.safetensors")]
        return [named] if named else []

    def network_weights(self, job: Wildcards) -> str:
        name = PRETRAINED.get(job.network, f"{job.dataset}/classifier.safetensors")
        return f"{self.experiment.root}/networks/{name}"

    def scored_images(self, job: Wildcards) -> str:
        if job.images in ("test", f"{REAL_IMAGES}/seed0"):
            part = "test" if job.images == "test" else "train"
            return f"{self.experiment.root}/data/{job.dataset}/{part}.npy"
        return f"{self.experiment.root}/runs/{job.dataset}/{job.images}/samples.npy"

    def downloads(self) -> list[str]:
        experiment = self.experiment
        names = [PRETRAINED[network] for network in experiment.networks() if network in PRETRAINED]
        return [
            *(f"{experiment.root}/networks/{name}" for name in names),
            *(str(experiment.summary_file(dataset)) for dataset in self.config.datasets),
        ]

    def needs(self, product: Product) -> list[str]:
        """The result files and the code that a figure or a table is made from."""
        return [*map(str, product.needs), *code(*product.code)]

    def refusal(self, target: str) -> Callable[[Wildcards], NoReturn]:
        """An input function for a figure that this experiment cannot show."""
        return lambda job: sys.exit(f"error: {target} needs {REQUIREMENTS[target]}")

    def study_code(self, name: str) -> list[str]:
        shared = ["studies/exact_transport.py"] + ["distances/*.py"] * (name != "statements")
        return code(f"studies/{name}.py", *shared)

    def in_paper(self) -> list[str]:
        experiment = self.experiment
        made = [experiment.root / p.path for p in self.products.values() if not p.is_page]
        classifiers = map(experiment.classifier_file, experiment.datasets_scored_with("classifier"))
        return [*map(str, (*made, *classifiers))]

    def training_minutes(self, job: Wildcards, megabytes: float, attempt: int) -> int:
        """A generous guess from the work to do. A job that runs out resumes with twice as much."""
        settings = self.settings(job)
        passes = settings.epochs * max(1, 469 / settings.batch_size) * (1 + settings.has_critic)
        return self.minutes(passes * megabytes / 1500, attempt)

    def minutes(self, on_a_gpu: float, attempt: int) -> int:
        """At most a day, which is a common limit."""
        needed = 10 + on_a_gpu * (1 if self.gpus else 30)
        return min(math.ceil(needed) << attempt - 1, 24 * 60)


def code(*patterns: str) -> list[str]:
    return _portable(sources.code(*patterns))


def _portable(paths: list[Path]) -> list[str]:
    """Relative where possible, so that moving the folder is no change of inputs."""
    here = f"{Path.cwd()}{os.sep}"
    return [str(path).removeprefix(here) for path in paths]
