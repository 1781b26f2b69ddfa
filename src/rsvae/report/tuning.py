"""What each change to a model gave, on images that were held out of the training set."""

import math
from itertools import groupby

from rsvae.experiment.grids import spelt
from rsvae.experiment.paths import Run
from rsvae.experiment.runs import Experiment
from rsvae.experiment.scores import frechet_label
from rsvae.experiment.settings import Settings
from rsvae.report import latex, results, wording
from rsvae.report.latex import escape


def tuning_table(experiment: Experiment, runs: list[Run]) -> str:
    """Each model against its `base` or, if that was not run there, against the first model."""
    extractor = experiment.common_extractor(runs)
    assert extractor is not None
    header = ["Model", "Against", "What differs", "Seeds", frechet_label(extractor), "Change"]
    rows = []
    for dataset, of_dataset in groupby(runs, lambda run: run.dataset):
        cells = {model: list(cell) for model, cell in groupby(of_dataset, lambda run: run.model)}
        scores = {m: results.frechet(experiment, cell, extractor) for m, cell in cells.items()}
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
                gain = scores[model].mean / scores[base].mean - 1
                change = "" if math.isnan(gain) else f"{gain:+z.0%}".replace("-", "−")
            names = map(escape, (experiment.model_label(model), against))
            figures = map(escape, (wording.seeds(experiment, cell), scores[model].text(1), change))
            rows.append(latex.row(*names, latex.ragged(escape(differences)), *figures))
    return latex.table(f"ll{latex.wrapping(0.32)}rrr", header, rows)


def _differences(base: Settings, variant: Settings) -> str:
    old, new = _flat(base), _flat(variant)
    return ", ".join(f"{key}: {value}" for key, value in new.items() if old.get(key) != value)


def _flat(settings: Settings) -> dict[str, str]:
    """As text, with the penalty's own options among the other keys."""
    values = settings.in_effect()
    options = {name: values.pop(f"penalty.{name}", None) for name in settings.penalty.options}
    return {key: spelt(value) for key, value in (values | options).items() if value is not None}
