"""Each published claim beside what this experiment gives, with a verdict by a fixed rule."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from rsvae.config.experiment import Experiment
from rsvae.config.settings import Network, Settings
from rsvae.report import original, results, wording
from rsvae.report.intervals import Estimate
from rsvae.util import files

REPRODUCED, DIFFERS, INCONCLUSIVE = "reproduced", "differs", "inconclusive"
UNTESTED = "not tested at this scale"
# Only the first kind needs training.
EXPERIMENT, CONSTANT, IDENTITY = "experiment", "constant", "identity"
# The rules. The paper prints them from here.
RELATIVE = 0.15  # FID and reconstruction errors
FACTOR = 3  # Latent distances, of which only the order of magnitude is published
CORRELATION = 0.15  # Absolute
EXACT = 0.01  # Relative, for numbers that need no training
SOLVER = 1e-4  # Absolute, for the two sides of a statement


class Claim(NamedTuple):
    claim: str
    published: str
    reproduced: str = ""
    verdict: str = UNTESTED
    note: str = ""
    kind: str = EXPERIMENT


def claims_csv(experiment: Experiment) -> str:
    groups = (_equally_well, _table1, _ablations, _correlations, _coarse)
    rows = [claim for group in groups for claim in group(experiment)]
    rows += [claim._replace(kind=CONSTANT) for claim in _constants(experiment)]
    rows += [claim._replace(kind=IDENTITY) for claim in _statements(experiment)]
    return pd.DataFrame(rows).to_csv(index=False)


class Evidence:
    """A model's runs on one of the paper's datasets, and how they fall short of its protocol."""

    def __init__(self, experiment: Experiment, dataset: str, model: str, epochs: int) -> None:
        self.experiment = experiment
        name = experiment.in_place_of(dataset)
        planned = experiment.runs(name, model) if name else []
        self.runs = results.finished(experiment, planned)
        self.shortfalls = _data_shortfalls(experiment, dataset, name if planned else None)
        if diverged := len(planned) - len(self.runs):
            self.shortfalls.append(f"{wording.counted(diverged, 'run')} diverged")
        if self.runs:
            ours = experiment.settings(self.runs[0])
            protocol = original.DATASET_PROTOCOL[dataset] | original.MODEL_PROTOCOL[model]
            theirs = Settings(**protocol, epochs=ours.epochs, seed=ours.seed)
            # Left to be chosen for these images, the network and its latent size are the paper's.
            chosen = {key: value for key, value in ours if value not in (Network(), None)}
            self.shortfalls += [
                f"other {key}" for key, value in chosen.items() if getattr(theirs, key) != value
            ]
            # A trace holds earlier epochs too, but a score is of the last one only.
            if ours.epochs < epochs or (ours.epochs > epochs == original.EPOCHS):
                self.shortfalls.append(wording.length(experiment, self.runs))

    def at(self, epoch: int, column: str) -> Estimate:
        """Over the seeds, at that epoch or at the last one before it."""
        traces = (results.trace(self.experiment, run) for run in self.runs)
        return Estimate.of(trace[column].loc[:epoch].iloc[-1] for trace in traces)

    def last_distance(self) -> Estimate | None:
        return self.at(original.EPOCHS, "rs") if self.runs else None

    def fid(self) -> Estimate | None:
        """Adds the shortfalls of the score to those of the training."""
        config = self.experiment.config
        if not self.runs:
            return None
        if "inception" not in self.experiment.features(self.runs[0]):
            self.shortfalls.append("no FID")
            return None
        dataset = self.runs[0].dataset
        if (count := config.samples_of(dataset, "inception")) != original.SAMPLES:
            self.shortfalls.append(f"{count} samples")
        if config.precision_of(dataset) != "float32":
            self.shortfalls.append(config.precision_of(dataset))
        return results.score(self.experiment, self.runs, "inception")

    def claim(
        self, text: str, value: str, ours: str = "", holds: bool = False, note: str = ""
    ) -> Claim:
        verdict = UNTESTED if self.shortfalls else _verdict(holds)
        notes = [*dict.fromkeys(self.shortfalls), note, "one seed" if len(self.runs) == 1 else ""]
        return Claim(text, value, ours, verdict, "; ".join(filter(None, notes)))


def _comparison(
    sides: list[Evidence], text: str, value: str, ours: str, verdict: str, note: str = ""
) -> Claim:
    """A claim about several models, which needs the paper's protocol for each."""
    notes = [*dict.fromkeys(note for side in sides for note in side.shortfalls)]
    if notes:
        verdict = UNTESTED
    elif verdict == INCONCLUSIVE:
        single = any(len(side.runs) == 1 for side in sides)
        notes = ["one seed gives no interval" if single else note or "within the seeds’ noise"]
    return Claim(text, value, ours, verdict, "; ".join(notes))


def _data_shortfalls(experiment: Experiment, dataset: str, name: str | None) -> list[str]:
    if name is None:
        return ["not run"]
    data = experiment.config.data(name)
    if data.source != dataset:
        return [f"on {experiment.dataset_label(name)}"]
    return [note for note, so in (("resized", data.size), ("held-out images", data.holdout)) if so]


def _close(ours: float, theirs: float, tolerance: float) -> bool:
    return abs(ours - theirs) <= tolerance * theirs


def _equally_well(experiment: Experiment) -> Iterator[Claim]:
    """The paper's central claim: no two of the three FIDs are far apart, for their size."""
    for dataset, printed in original.FID.items():
        sides = [Evidence(experiment, dataset, model, original.EPOCHS) for model in printed]
        text = f"RS, SW and CW generate about equally well on {original.DATASETS[dataset]}"
        value = f"FID {min(printed.values())} to {max(printed.values())}"
        fids = [fid for side in sides if (fid := side.fid()) is not None]
        if len(fids) < len(sides):
            yield _comparison(sides, text, value, "", UNTESTED)
            continue
        least, most = min(fid.mean for fid in fids), max(fid.mean for fid in fids)
        gaps = [first.minus(second) for first, second in combinations(fids, 2)]
        verdict = INCONCLUSIVE
        if all(abs(gap.mean) + gap.margin <= RELATIVE * least for gap in gaps):
            verdict = REPRODUCED
        if any(abs(gap.mean) - gap.margin > RELATIVE * least for gap in gaps):
            verdict = DIFFERS
        widest, note = max(gaps, key=lambda gap: abs(gap.mean)), ""
        if abs(widest.mean) > widest.margin:
            note = f"a real gap of {abs(widest.mean):.1f} ± {widest.margin:.1f}, at the limit"
        yield _comparison(sides, text, value, f"{least:.1f} to {most:.1f}", verdict, note)


def _table1(experiment: Experiment) -> Iterator[Claim]:
    for dataset, cells in original.FID.items():
        for model, value in cells.items():
            evidence = Evidence(experiment, dataset, model, original.EPOCHS)
            text = f"FID of {model.upper()} on {original.DATASETS[dataset]}"
            if (fid := evidence.fid()) is None:
                yield evidence.claim(text, str(value))
                continue
            note = (
                "" if results.has_official_weights(experiment, evidence.runs) else "local weights"
            )
            yield evidence.claim(
                text, str(value), fid.text(1), _close(fid.mean, value, RELATIVE), note
            )


def _ablations(experiment: Experiment) -> Iterator[Claim]:
    """Section 5.2.1, whose runs are read at epoch 100."""
    late, titles = original.SETTLED, ("λ = 0", "latent term alone", "λ = 100")
    title = dict(zip((*original.ABLATIONS, "rs"), titles, strict=True))
    errors = [("reconstruction_only", 1, 39.5, 39.5), ("reconstruction_only", late, 11.5, 11.5)]
    errors += [("latent_only", late, 40, 180), ("rs", late, 11.5, 11.5)]
    for model, epoch, low, high in errors:
        evidence = Evidence(experiment, "mnist", model, epoch)
        text = f"MNIST, {title[model]}: error at epoch {epoch}"
        value = f"{low:g}" if low == high else f"{low:g} to {high:g}"
        if not evidence.runs:
            yield evidence.claim(text, value)
            continue
        ours = evidence.at(epoch, "reconstruction")
        holds = _close(ours.mean, low, RELATIVE) if low == high else low <= ours.mean <= high
        yield evidence.claim(text, value, ours.text(1), holds)
    for model, distance in (("reconstruction_only", 1.0), ("latent_only", 1e-4), ("rs", 5e-3)):
        evidence = Evidence(experiment, "mnist", model, late)
        text = f"MNIST, {title[model]}: RS at epoch {late}"
        if not evidence.runs:
            yield evidence.claim(text, f"{distance:g}")
            continue
        formula = evidence.at(late, "rs_paper")
        ours = Estimate(formula.mean + original.OFFSET, formula.margin)
        holds = distance / FACTOR <= ours.mean <= distance * FACTOR
        exact = f"exact: {evidence.at(late, 'rs').mean:.2g}"
        shown = ours.text(4 if ours.mean < 0.1 else 2)
        yield evidence.claim(text, f"{distance:g}", shown, holds, exact)


def _correlations(experiment: Experiment) -> Iterator[Claim]:
    for dataset, (other, value) in original.CORRELATION.items():
        evidence = Evidence(experiment, dataset, "rs", original.EPOCHS)
        text = f"Correlation of RS and {other.upper()} on {original.DATASETS[dataset]}"
        formula, exact = (
            results.mean_correlation(experiment, evidence.runs, rs, other)
            for rs in ("rs_paper", "rs")
        )
        if formula is None or exact is None:
            yield evidence.claim(text, str(value))
            continue
        holds = abs(formula.mean - value) <= CORRELATION
        yield evidence.claim(text, str(value), formula.text(2), holds, f"exact: {exact.mean:.2f}")


def _coarse(experiment: Experiment) -> Iterator[Claim]:
    """Remark 12, by each of two measures."""
    for measure, decimals in (("exact RS", 4), ("FID", 1)):
        both = [
            Evidence(experiment, "mnist", name, original.EPOCHS) for name in ("rs_coarse", "rs")
        ]
        text = f"MNIST: equation 30 against 20, by {measure}"
        coarse, paper = map(Evidence.fid if measure == "FID" else Evidence.last_distance, both)
        if coarse is None or paper is None:
            yield _comparison(both, text, "higher", "", UNTESTED)
            continue
        ours, gap = f"{coarse.text(decimals)} against {paper.text(decimals)}", coarse.minus(paper)
        verdict = _verdict(gap.mean > 0) if abs(gap.mean) > gap.margin else INCONCLUSIVE
        yield _comparison(both, text, "higher", ours, verdict)


def _constants(experiment: Experiment) -> Iterator[Claim]:
    for dataset, value in original.RANDOM_IMAGE_ERROR.items():
        text = f"Error of a random image of {original.DATASETS[dataset]}"
        name = next(iter(experiment.candidates_for(dataset)), None)
        shortfalls = _data_shortfalls(experiment, dataset, name)
        claim = Claim(text, f"{value:.2f}", note="; ".join(shortfalls))
        if name:
            ours = files.read_json(experiment.paths.summary(name))["random_image_error"]
            verdict = UNTESTED if claim.note else _verdict(_close(ours, value, EXACT))
            claim = claim._replace(reproduced=f"{ours:.2f}", verdict=verdict)
        yield claim
    curves = results.study(experiment, "xi_curves")
    for dim, value in original.NORMAL_POINT_DISTANCE.items():
        curve = curves[curves.dim == dim]
        ours = float(np.trapezoid(curve.exact0 * curve.density, curve.a))
        text = f"Mean distance of a normal point to N(0, I), N = {dim}"
        note = f"twice that is {2 * ours:.2f}"
        yield Claim(text, str(value), f"{ours:.3f}", _verdict(_close(ours, value, EXACT)), note)


def _statements(experiment: Experiment) -> Iterator[Claim]:
    table = dict(list(results.study(experiment, "statements").groupby("statement")))

    def equality(text: str, gaps: pd.Series, note: str) -> Claim:
        worst = gaps.abs().max()
        return Claim(text, "equal", f"within {worst:.0e}", _verdict(worst <= SOLVER), note)

    for name, text in (
        ("duality", "Report 1: primal and dual transport"),
        ("factorisation", "Report 2: the best encoder and the transport cost"),
    ):
        yield equality(text, table[name].left - table[name].right, f"{len(table[name])} problems")

    rows = table["relaxation"]
    share = rows.left / rows.right
    rises = (rows.left.diff().dropna() >= -SOLVER).all() and _close(share.iloc[-1], 1, EXACT)
    holds = rises and (rows.left <= rows.right + SOLVER).all()
    ours, note = (
        f"{share.iloc[0]:.3f} to {share.iloc[-1]:.3f}",
        f"λ from {rows.x.min():g} to {rows.x.max():g}",
    )
    yield Claim("Report 3: relaxed cost over exact cost", "rises to 1", ours, _verdict(holds), note)

    rows = table["decoder_noise"]
    gaps = pd.concat([rows.left - (1 - rows.x).clip(lower=0), rows.right - 1])
    text = "Report 4: the two minimisers and their closed forms"
    yield equality(text, gaps, f"{len(rows)} noise levels")

    rows = table["aae_below_avb"]
    least = (rows.right - rows.left).min()
    text, ours = "Report 5: AVB's objective less AAE's", f"at least {least:.3f}"
    yield Claim(text, "not negative", ours, _verdict(least >= -SOLVER), f"{len(rows)} problems")


def _verdict(holds: bool | np.bool_) -> str:
    return REPRODUCED if holds else DIFFERS
