"""`rsvae step ...`: the commands that the workflow's rules call."""

import resource
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rsvae.config.experiment import Experiment

ConfigText = Annotated[str, typer.Option(envvar="RSVAE_CONFIG", help="The config, as JSON.")]
Named = Annotated[Path, typer.Option()]

app = typer.Typer(help=__doc__)


@app.command()
def make(
    outputs: list[Path], kind: Annotated[str, typer.Option()], log: Named, config: ConfigText
) -> None:
    """Do the step of that kind which has those outputs."""
    from importlib import import_module

    from rsvae.pipeline.resources import GPU_MEGABYTES

    module = "reporting" if kind in ("study", "report") else "steps"
    experiment, began = _experiment(config), time.monotonic()
    steps = getattr(import_module(f"rsvae.pipeline.{module}"), kind)(experiment)
    step = next(step for step in steps if outputs[0] in step.outputs.values())
    if kind in GPU_MEGABYTES and experiment.config.device != "cpu":
        from rsvae.pipeline.gpu_allocation import claim_gpu

        images = step.inputs["images"].stat().st_size if kind == "train" else 0
        claim_gpu(GPU_MEGABYTES[kind] + images // 10**6)
    if step.run(experiment.paths) and kind in GPU_MEGABYTES:
        _write_usage(log.with_suffix(".tsv"), time.monotonic() - began)


@app.command()
def check(config: ConfigText) -> None:
    """Prove the device for the experiment's models and features."""
    from rsvae.pipeline.gpu_check import check

    experiment = _experiment(config)
    check(experiment, experiment.config.device)


@app.command()
def merge(base: Named, preset: Named, config: ConfigText) -> None:
    """Add the finished runs to the published results, which the preset describes."""
    from rsvae.config.experiment import Experiment
    from rsvae.config.paths import REFERENCE, Paths
    from rsvae.config.schema import load
    from rsvae.pipeline import merge

    target = Experiment(load(preset, base=base), Paths(REFERENCE))
    merged, skipped = merge.merge(_experiment(config), target)
    for run, reason in skipped.items():
        print(f"Skipped {run}: {reason}")
    print(f"Merged into {REFERENCE}: {', '.join(map(str, merged)) or 'nothing'}")


@app.command()
def reference(config: ConfigText, target: str = "all") -> None:
    """Draw the published results again."""
    from rsvae.config.schema import Config
    from rsvae.pipeline import reference

    reference.draw(reference.experiment(Config.model_validate_json(config)), target)


@app.command()
def schema() -> None:
    """Print the config's schema."""
    import json

    from rsvae.config import schema

    print(json.dumps(schema.json_schema(), indent=1))


def _experiment(text: str) -> "Experiment":
    from rsvae.config.experiment import Experiment
    from rsvae.config.schema import Config

    return Experiment.of(Config.model_validate_json(text))


def _write_usage(path: Path, seconds: float) -> None:
    """Snakemake's own benchmark would miss a job that is a fork of the preloading process."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    values = {"s": seconds, "max_rss": megabytes, "cpu_time": usage.ru_utime + usage.ru_stime}
    lines = (values, (f"{value:.2f}" for value in values.values()))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join("\t".join(line) + "\n" for line in lines))
