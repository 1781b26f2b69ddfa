"""The LaTeX macros that only the reproduction's paper uses, and its findings.tex."""

import re

import pandas as pd

from rsvae.config.experiment import Experiment
from rsvae.report import results, wording
from rsvae.report.catalogue import catalogue
from rsvae.report.latex import escape
from rsvae.report.reproduction import claims, entries, original

VERBS = {
    claims.REPRODUCED: ("is reproduced", "are reproduced"),
    claims.DIFFERS: ("differs", "differ"),
    claims.INCONCLUSIVE: ("is inconclusive", "are inconclusive"),
    claims.UNTESTED: ("is not tested at this scale", "are not tested at this scale"),
}


def values(experiment: Experiment) -> dict[str, object]:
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
