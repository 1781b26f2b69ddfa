"""findings.tex: prose about outcomes. It lies beside its results, so no other paper asserts it."""

import re

from rsvae.config.experiment import Experiment
from rsvae.report import results, wording


def text(experiment: Experiment) -> str:
    path = experiment.paths.findings()
    return path.read_text("utf-8") if path.exists() else "% This experiment has no findings.\n"


def numbers(experiment: Experiment) -> dict[str, str]:
    """Those that it names: DATASET/MODEL/METRIC of scores.csv, or `claim/` and a claim's words."""
    known = {}
    for (dataset, metric), rows in results.scores(experiment).groupby(["dataset", "metric"]):
        decimals = wording.decimals(rows, str(metric))
        for model, estimate in results.estimates(rows, str(metric)).items():
            known[f"{dataset}/{model}/{metric}"] = estimate.text(decimals)
    for claim in results.claims(experiment).itertuples():
        words = re.findall(r"[a-z0-9]+", str(claim.claim).lower())
        known[f"claim/{'-'.join(words)}"] = str(claim.reproduced)
    named = re.findall(r"\\resultnumber\{([^{}]+)\}", text(experiment))
    return {name: known[name] for name in named if name in known}
