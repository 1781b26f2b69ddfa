"""`rsvae step ...`: the commands that the workflow's rules call."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rsvae.experiment.runs import Experiment

ConfigText = Annotated[str, typer.Option(envvar="RSVAE_CONFIG", help="The config, as JSON.")]
Named = Annotated[Path, typer.Option()]

app = typer.Typer(help=__doc__)


@app.command()
def make(outputs: list[Path], kind: Annotated[str, typer.Option()], config: ConfigText) -> None:
    """Do the step of that kind which has those outputs."""
    from importlib import import_module

    module = "reporting" if kind in ("study", "report") else "steps"
    experiment = _experiment(config)
    steps = getattr(import_module(f"rsvae.pipeline.{module}"), kind)(experiment)
    next(step for step in steps if outputs[0] in step.outputs.values()).run(experiment.paths)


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
def reference() -> None:
    """Draw the published results again."""
    from rsvae.experiment.paths import PAPER, REFERENCE, Paths
    from rsvae.pipeline import publish

    publish.build(Paths(REFERENCE), PAPER)


@app.command()
def schema() -> None:
    """Print the config's schema."""
    import json

    from rsvae.experiment import config

    print(json.dumps(config.schema(), indent=1))


def _experiment(text: str) -> "Experiment":
    from rsvae.experiment.config import Config
    from rsvae.experiment.paths import RESULTS, Paths
    from rsvae.experiment.runs import Experiment

    config = Config.model_validate_json(text)
    return Experiment(config, Paths(RESULTS / config.experiment))
