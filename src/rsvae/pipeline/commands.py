"""`rsvae step ...`: the commands that the workflow's rules call."""

import resource
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rsvae.experiment.runs import Experiment

ConfigText = Annotated[str, typer.Option(envvar="RSVAE_CONFIG", help="The config, as JSON.")]
Named = Annotated[Path, typer.Option()]

app = typer.Typer(help=__doc__)


@app.command()
def make(
    outputs: list[Path], kind: Annotated[str, typer.Option()], log: Named, config: ConfigText
) -> None:
    """Do the step of that kind which has those outputs."""
    from importlib import import_module

    from rsvae.pipeline.resources import CARD_MEGABYTES

    module = "reporting" if kind in ("study", "report") else "steps"
    experiment, began = _experiment(config), time.monotonic()
    steps = getattr(import_module(f"rsvae.pipeline.{module}"), kind)(experiment)
    step = next(step for step in steps if outputs[0] in step.outputs.values())
    if kind in CARD_MEGABYTES and experiment.config.device != "cpu":
        from rsvae.pipeline.sharing import take_a_card

        images = step.inputs["images"].stat().st_size if kind == "train" else 0
        take_a_card(CARD_MEGABYTES[kind] + images // 10**6)
    if step.run(experiment.paths) and kind in CARD_MEGABYTES:
        _write_usage(log.with_suffix(".tsv"), time.monotonic() - began)


@app.command()
def check(config: ConfigText) -> None:
    """Prove the device for the experiment's models and features."""
    from rsvae.pipeline.check import check

    experiment = _experiment(config)
    check(experiment, experiment.config.device)


@app.command()
def merge(base: Named, preset: Named, config: ConfigText) -> None:
    """Add the finished runs to the published results, which the preset describes."""
    from rsvae.experiment.config import load
    from rsvae.experiment.paths import REFERENCE, Paths
    from rsvae.experiment.runs import Experiment
    from rsvae.pipeline import publish

    target = Experiment(load(preset, base=base), Paths(REFERENCE))
    merged, skipped = publish.merge(_experiment(config), target)
    for run, reason in skipped.items():
        print(f"Skipped {run}: {reason}")
    print(f"Merged into {REFERENCE}: {', '.join(map(str, merged)) or 'nothing'}")


@app.command()
def reference(config: ConfigText, target: str = "all") -> None:
    """Draw the published results again."""
    from rsvae.experiment.config import Config
    from rsvae.pipeline import published

    published.draw(published.experiment(Config.model_validate_json(config)), target)


@app.command()
def schema() -> None:
    """Print the config's schema."""
    import json

    from rsvae.experiment import config

    print(json.dumps(config.schema(), indent=1))


def _experiment(text: str) -> "Experiment":
    from rsvae.experiment.config import Config
    from rsvae.experiment.runs import Experiment

    return Experiment.of(Config.model_validate_json(text))


def _write_usage(path: Path, seconds: float) -> None:
    """Snakemake's own benchmark would miss a job that is a fork of the preloading process."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    values = {"s": seconds, "max_rss": megabytes, "cpu_time": usage.ru_utime + usage.ru_stime}
    lines = (values, (f"{value:.2f}" for value in values.values()))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join("\t".join(line) + "\n" for line in lines))
