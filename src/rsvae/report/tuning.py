"""What each change to a model gave, on images that were held out of the training set."""

import math
from collections.abc import Iterator
from itertools import groupby

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.report import latex, phrases, results, wording
from rsvae.report.latex import escape

HEADER = ["Model", "Against", "What differs", "Seeds", "Error", "KD", "FD", "Change"]


def tuning_table(experiment: Experiment, runs: list[Run]) -> str:
    blocks = (list(block) for _, block in groupby(runs, lambda run: run.dataset))
    rows = [row for block in blocks for row in _rows(experiment, block)]
    return latex.table(f"ll{latex.wrapping(0.3)}rrrrr", HEADER, rows)


def _rows(experiment: Experiment, runs: list[Run]) -> Iterator[str]:
    """Each model against its `base` or, if that was not run there, against the first model."""
    extractor, dataset = experiment.common_extractor(runs), runs[0].dataset
    assert extractor is not None
    cells = {model: list(cell) for model, cell in groupby(runs, lambda run: run.model)}
    fd, kd = (
        {model: results.score(experiment, cell, extractor, name) for model, cell in cells.items()}
        for name in ("fd", "kd")
    )
    first = next(iter(cells))
    title = f"{experiment.dataset_label(dataset)}, {wording.length(experiment, cells[first])}"
    title += f", {experiment.config.samples_of(dataset, extractor):,} samples"
    yield latex.heading(f"{title}, {wording.features(extractor)}", len(HEADER))
    # One more than elsewhere, since trials are close.
    decimals = 1 + wording.kd_decimals(one.mean for one in kd.values())
    for model, cell in cells.items():
        base = experiment.config.model_settings[model].base
        base = base if base and base in cells else first
        against = differences = change = ""
        if base != model:
            against = experiment.model_label(base)
            old, new = experiment.settings(cells[base][0]), experiment.settings(cell[0])
            differences = ", ".join(phrases.of_changes(old, new))
            gain = fd[model].mean / fd[base].mean - 1
            change = "" if math.isnan(gain) else f"{gain:+z.0%}".replace("-", "−")
        error = results.final(experiment, cell, "reconstruction")
        figures = [wording.seeds(experiment, cell), "" if math.isnan(error.mean) else error.text(1)]
        figures += [kd[model].text(decimals), fd[model].text(1), change]
        names = map(escape, (experiment.model_label(model), against))
        yield latex.row(*names, latex.ragged(escape(differences)), *map(escape, figures))
