"""The LaTeX that only the reproduction's paper uses: its tables, its macros and findings.tex."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.config.registry import METRICS, PRIOR, metric_name
from rsvae.report import latex, results, tables, wording
from rsvae.report.catalogue import catalogue
from rsvae.report.intervals import winner
from rsvae.report.latex import escape
from rsvae.report.reproduction import claims, entries, original, oscillations

PUBLISHED_FID: dict[str, dict[str, Any]] = {
    "Turinici": original.FID,
    "Tabor et al.": original.EARLIER_FID,
}
CLAIM_KINDS = {
    "experiment": "The paper's experiments",
    "constant": "The paper's constants, which need no training",
    "identity": "The cookbook's identities, on problems that are solved exactly",
}
VERBS = {
    claims.REPRODUCED: ("is reproduced", "are reproduced"),
    claims.DIFFERS: ("differs", "differ"),
    claims.INCONCLUSIVE: ("is inconclusive", "are inconclusive"),
    claims.UNTESTED: ("is not tested at this scale", "are not tested at this scale"),
}


def table1(experiment: Experiment, runs: list[Run]) -> str:
    """Return table 1 as in the paper, datasets by distances, with the published values."""
    models = [*results.by_model(filter(experiment.is_trained, runs))]
    header = [wording.score_name(experiment, runs, experiment.config.features[0])]
    header += (experiment.model_label(model) for model in models)
    rows = []
    for dataset, on_dataset in results.by_dataset(runs).items():
        title = f"{experiment.dataset_label(dataset)}, {wording.epochs(experiment, on_dataset)}"
        rows += [latex.heading(title, len(header)), *_table1_rows(experiment, on_dataset, models)]
    return latex.table("l" + r"@{\hspace{1.5em}}r" * len(models), [*map(escape, header)], rows)


def _table1_rows(experiment: Experiment, runs: list[Run], models: list[str]) -> Iterator[str]:
    def row(title: str, cells: dict[str, str]) -> str:
        return latex.row(escape(title), *(cells.get(model, "") for model in models))

    extractor = experiment.config.features[0]
    trained = results.by_model(filter(experiment.is_trained, runs))
    ours = {model: results.score(experiment, seeds, extractor) for model, seeds in trained.items()}
    cells = {model: escape(one.text(1).replace(" ", "")) for model, one in ours.items()}
    if best := winner(ours):
        cells[best] = rf"\textbf{{{cells[best]}}}"
    yield row("Ours", cells)
    yield row("Our seeds", {m: wording.seeds(experiment, seeds) for m, seeds in trained.items()})
    for run in (run for run in runs if not experiment.is_trained(run) and "rs" in models):
        authors = results.score(experiment, [run], extractor)
        yield row("The author's weights", {"rs": authors.text(1)})
    entry = experiment.config.dataset_settings[runs[0].dataset]
    for title, printed in PUBLISHED_FID.items() if extractor == "inception" else ():
        values = printed.get(entry.stands_for or entry.source, {})
        if values.keys() & models:
            yield row(title, {model: escape(str(value)) for model, value in values.items()})


def rivals_table(experiment: Experiment, runs: list[Run]) -> str:
    """Return each model's main score beside the other scores that could contradict it."""
    first, scores = experiment.config.features[0], results.scores(experiment)
    headings = {"seeds": "Seeds", "epochs": "Epochs"}
    for score in ("fd", "kd"):
        headings[metric_name(first, score)] = wording.score_name(experiment, runs, first, score)
    for extractor, sampler in dict.fromkeys(s for run in runs for s in experiment.scorings(run)):
        if sampler == PRIOR:
            headings[metric_name(extractor, "fd")] = wording.score_name(experiment, runs, extractor)
        elif extractor == first:  # Unlike FD, KD can be compared between numbers of samples.
            kd = headings[metric_name(first, "kd")]
            headings[metric_name(first, "kd", sampler)] = f"{kd}, {sampler}"
    headings |= {metric_name(first, name): name.capitalize() for name in ("precision", "recall")}
    headings |= {name: tables.HEADINGS[name] for name in ("memorisation", "test_error")}
    metrics, blocks = {name: name for name in headings if name in METRICS}, []
    for (dataset, note), block in results.grouped(runs, partial(_block_of, experiment)).items():
        models = results.by_model(block)
        cells = tables.score_cells(experiment, dataset, [*models], metrics, scores)
        for model, seeds in models.items():
            if shares := results.class_shares(experiment, seeds, first):
                cells[model]["classes"] = escape(f"{100 * min(shares):.0f}–{max(shares):.0%}")
        blocks.append((experiment.dataset_label(dataset) + note, cells))
    return tables.table_of_blocks(headings | {"classes": "Classes"}, blocks)


def _block_of(experiment: Experiment, run: Run) -> tuple[str, str]:
    """Return the run's dataset, and the words that set `rs_large` apart from the other models."""
    note = f", with larger networks, {wording.epochs(experiment, [run])}"
    return run.dataset, note if entries.is_large(experiment, run) else ""


def claims_table(experiment: Experiment) -> str:
    rows = []
    header = ["Claim", "Published", "Ours", "Verdict", "Note"]
    for kind, block in results.claims(experiment).groupby("kind", sort=False):
        rows.append(latex.heading(CLAIM_KINDS[str(kind)], len(header)))
        for claim in block.drop(columns="kind").itertuples(index=False):
            texts = (text.removesuffix(" at this scale") for text in claim)
            rows.append(latex.row(*map(latex.ragged, texts)))
    widths = (0.325, 0.115, 0.14, 0.105, 0.315)
    return latex.table("".join(map(latex.wrapping, widths)), header, rows)


def distance_table(experiment: Experiment) -> str:
    """Return the costs of each latent distance by dimension, without the rows of zeros."""
    costs = results.study(experiment, "distance_costs")
    quantities = [
        ("bias", "Mean error of the approximation on N(0, I)", "z.4f"),
        ("milliseconds", "Time of value and gradient, ms", ".1f"),
        ("noise", "Gradient noise, relative to the gradient", ".2f"),
        ("doubling", "Relative change when each point is listed twice", "z.3f"),
    ]
    dimensions, rows = costs.dim.unique(), []
    for column, title, form in quantities:
        rows.append(latex.heading(title, 1 + len(dimensions)))
        for name, values in costs.dropna(subset=column).groupby("distance", sort=False)[column]:
            cells = [format(value, form) for value in values]
            if any(map(float, cells)):
                texts = (original.DISTANCES[str(name)], *(c.replace("-", "−") for c in cells))
                rows.append(latex.row(*map(escape, texts)))
    header = ["Dimension $N$", *map(str, dimensions)]
    return latex.table("l" + "r" * len(dimensions), header, rows)


def rule_table(experiment: Experiment) -> str | None:
    """Return the λ that the paper's rule gives on each dataset that has both ablations."""
    rows = []
    for dataset in experiment.datasets:
        if rule := oscillations.suggested_weight(experiment, dataset):
            numbers = f"{rule.error:.2g}", f"{rule.distance:.2g}", f"{rule.weight:.0f}"
            label = escape(experiment.dataset_label(dataset))
            rows.append(latex.row(label, *numbers, str(original.WEIGHT)))
    header = ["Dataset", "Error alone", "RS alone", r"Their ratio, $\lambda$", "Used in the paper"]
    return latex.table("lrrrr", header, rows) if rows else None


def macros(experiment: Experiment) -> dict[str, object]:
    """Return the value of each macro by name: the verdict counts, the tolerances and more."""
    table = results.claims(experiment)
    needs_training = table.kind == claims.EXPERIMENT
    costs = results.study(experiment, "distance_costs").iloc[0]
    runs = experiment.reported.first_runs()
    return {
        "PublishedEpochs": original.EPOCHS,
        "PublishedSamples": f"{original.SAMPLES:,}",
        "ClaimCount": needs_training.sum(),
        "ClaimVerdicts": verdict_counts(table.verdict[needs_training]),
        "CheckCount": (~needs_training).sum(),
        "CheckVerdicts": verdict_counts(table.verdict[~needs_training]),
        "RelativeTolerance": f"{claims.RELATIVE:.0%}",
        "FactorTolerance": claims.FACTOR,
        "CorrelationTolerance": claims.CORRELATION,
        "ConstantTolerance": f"{claims.EXACT:.0%}",
        "SolverTolerance": claims.SOLVER,
        "PublishedOffset": original.OFFSET,
        "CostPoints": costs.points,
        "CostScale": costs.scale,
        "CostRepeats": costs.repeats,
        "IfTuned": any(run.model == "rs_tuned" for run in runs),
        "IfImageTerm": bool(entries.with_image_term(experiment)),
        "IfAuthorsWeights": not all(map(experiment.is_trained, runs)),
    }


def verdict_counts(verdicts: pd.Series) -> str:
    """Count verdicts in words, as in "9 are reproduced and 1 differs"."""
    counts = verdicts.value_counts()
    return wording.listed(
        f"{counts[verdict]} {one if counts[verdict] == 1 else several}"
        for verdict, (one, several) in VERBS.items()
        if verdict in counts
    )


def other_dataset_figures(experiment: Experiment) -> str:
    """Return LaTeX that shows the samples and traces of datasets that no other figure shows."""
    artifacts = catalogue(experiment)
    if "figure2" in artifacts and (runs := artifacts["figure2"].runs):
        artifacts.pop(f"samples_{runs[0].dataset}", None)  # The same as figure 2's top row.
    for run in entries.with_image_term(experiment):
        if [run] == experiment.first_runs(run.dataset):  # The figure `image_term` shows it.
            artifacts.pop(f"samples_{run.dataset}", None)
            artifacts.pop(f"traces_{run.dataset}", None)
    return "".join(
        rf"\{kind}figure{{{kind}_{name}}}{{{escape(experiment.dataset_label(name))}}}"
        for name in experiment.datasets
        for kind in ("samples", "traces")
        if f"{kind}_{name}" in artifacts
    )


def findings(experiment: Experiment) -> str:
    """Return the experiment's findings.tex, the prose that holds only for its own results."""
    path = experiment.paths.findings()
    return path.read_text("utf-8") if path.exists() else "% This experiment has no findings.\n"


def numbers(experiment: Experiment) -> dict[str, str]:
    """Return the numbers that findings.tex names.

    A name is DATASET/MODEL/METRIC of scores.csv, `claim/` and the words of a claim for our value,
    or `gap/DATASET/MODEL/OTHER` for how much higher the first model's FID is than the other's.
    """
    known = {}
    for dataset, rows in results.scores(experiment).groupby("dataset"):
        for metric in rows.metric.unique():
            decimals = wording.decimals(rows, metric)
            for model, estimate in results.estimates(rows, metric).items():
                known[f"{dataset}/{model}/{metric}"] = estimate.text(decimals)
        fids = results.estimates(rows, "fid")
        for model, fid in fids.items():
            known |= {f"gap/{dataset}/{model}/{b}": fid.minus(fids[b]).text(1) for b in fids}
    for claim in results.claims(experiment).itertuples():
        words = re.findall(r"[a-z0-9]+", str(claim.claim).lower())
        known[f"claim/{'-'.join(words)}"] = str(claim.reproduced)
    named = re.findall(r"\\resultnumber\{([^{}]+)\}", findings(experiment))
    return {name: known[name] for name in named if name in known}
