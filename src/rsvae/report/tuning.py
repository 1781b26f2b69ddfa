"""What each change to a model gave, on images that were held out of the training set."""

from itertools import groupby

from rsvae.experiment import Experiment, Run
from rsvae.report import latex, results, wording
from rsvae.report.latex import escape
from rsvae.score_names import frechet_label
from rsvae.settings import PENALTY_OPTIONS, Settings


def tuning_table(experiment: Experiment, runs: list[Run]) -> str:
    """Each model against its `base` or, if that was not run there, against the first model."""
    network = experiment.common_network(runs)
    assert network is not None
    header = ["Model", "Against", "What differs", "Seeds", frechet_label(network), "Change"]
    rows = []
    for dataset, of_dataset in groupby(runs, lambda run: run.dataset):
        cells = {model: list(cell) for model, cell in groupby(of_dataset, lambda run: run.model)}
        scores = {m: results.frechet(experiment, cell, network) for m, cell in cells.items()}
        settings = {model: experiment.settings(cell[0]) for model, cell in cells.items()}
        first = next(iter(cells))
        title = f"{experiment.dataset_label(dataset)}, {wording.length(experiment, cells[first])}"
        rows.append(latex.heading(title, len(header)))
        for model, cell in cells.items():
            base = experiment.config.model_settings[model].base
            base = base if base and base in cells else first
            against = differences = change = ""
            if base != model:
                against = experiment.model_label(base)
                differences = _differences(settings[base], settings[model])
                change = f"{scores[model].mean / scores[base].mean - 1:+z.0%}".replace("-", "−")
            names = experiment.model_label(model), against, differences
            figures = str(len(cell)), scores[model].text(1), change
            rows.append(latex.row(*map(escape, (*names, *figures))))
    return latex.table(f"ll{latex.wrapping(0.3)}rrr", header, rows)


def _differences(base: Settings, variant: Settings) -> str:
    old, new = _flat(base), _flat(variant)
    return ", ".join(f"{key}: {value}" for key, value in new.items() if old.get(key) != value)


def _flat(settings: Settings) -> dict[str, str]:
    """As text, with the penalty's own options among the other keys."""
    penalty = settings.penalty
    values = settings.model_dump(exclude={"seed"}) | {"penalty": penalty.name}
    values |= penalty.model_dump(include=PENALTY_OPTIONS.get(penalty.name, set()))
    return {k: f"{v:g}" if isinstance(v, float) else str(v) for k, v in values.items()}
