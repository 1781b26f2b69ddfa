"""Table 1, in the original's shape: datasets by distances, with the published values below ours."""

from collections.abc import Iterator
from typing import Any

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.config.registry import score_label
from rsvae.report import latex, original, results, wording
from rsvae.report.intervals import winner
from rsvae.report.latex import escape

PUBLISHED: dict[str, dict[str, Any]] = {
    "Turinici": original.FID,
    "Tabor et al.": original.EARLIER_FID,
}


def table1(experiment: Experiment, runs: list[Run]) -> str:
    models = [*dict.fromkeys(run.model for run in runs if experiment.is_trained(run))]
    header = [score_label(experiment.config.features[0]), *map(experiment.model_label, models)]
    rows = []
    for dataset in dict.fromkeys(run.dataset for run in runs):
        of_dataset = [run for run in runs if run.dataset == dataset]
        title = experiment.dataset_label(dataset)
        rows.append(
            latex.heading(f"{title}, {wording.length(experiment, of_dataset)}", len(header))
        )
        rows += _block(experiment, of_dataset, models)
    return latex.table("l" + r"@{\hspace{1.5em}}r" * len(models), [*map(escape, header)], rows)


def _block(experiment: Experiment, runs: list[Run], models: list[str]) -> Iterator[str]:
    def row(title: str, cells: dict[str, str]) -> str:
        return latex.row(escape(title), *(cells.get(model, "") for model in models))

    extractor = experiment.config.features[0]
    trained = {m: cell for m in models if (cell := [run for run in runs if run.model == m])}
    ours = {model: results.score(experiment, cell, extractor) for model, cell in trained.items()}
    yield row(
        "Ours", {m: latex.estimate(one, 1, bold=m == winner(ours)) for m, one in ours.items()}
    )
    yield row("Our seeds", {m: wording.seeds(experiment, cell) for m, cell in trained.items()})
    for run in (run for run in runs if not experiment.is_trained(run) and "rs" in models):
        yield row(
            "The author's weights", {"rs": results.score(experiment, [run], extractor).text(1)}
        )
    entry = experiment.config.dataset_settings[runs[0].dataset]
    for title, printed in PUBLISHED.items() if extractor == "inception" else ():
        values = printed.get(entry.stands_for or entry.source, {})
        if values.keys() & models:
            yield row(title, {model: escape(str(value)) for model, value in values.items()})
