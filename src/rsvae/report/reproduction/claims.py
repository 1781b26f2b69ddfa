"""Test each published claim against the experiment, and give it a verdict by a fixed rule."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.config.registry import OFFICIAL_INCEPTION
from rsvae.config.settings import Network, Settings
from rsvae.report import results, tables, wording
from rsvae.report.intervals import Estimate
from rsvae.report.reproduction import original, oscillations
from rsvae.util import files

REPRODUCED, DIFFERS, INCONCLUSIVE = "reproduced", "differs", "inconclusive"
UNTESTED = "not tested at this scale"
# The kinds of claim. Only an experiment needs training.
EXPERIMENT, CONSTANT, IDENTITY = "experiment", "constant", "identity"
# The tolerances. The PDF prints them from here.
RELATIVE = 0.15  # For FID and reconstruction errors.
FACTOR = 3  # For latent distances, of which only the order of magnitude is published.
CORRELATION = 0.15  # Absolute.
EXACT = 0.01  # Relative, for numbers that need no training.
SOLVER = 1e-4  # Absolute, for the two sides of an identity.

ONE_SEED = "one seed gives no interval"
Tolerance = tuple[float, float]  # The lowest and the highest value that agree with a claim.


class Claim(NamedTuple):
    """A row of claims.csv."""

    claim: str
    published: str
    reproduced: str = ""
    verdict: str = UNTESTED
    note: str = ""
    kind: str = EXPERIMENT


def claims_csv(experiment: Experiment) -> str:
    groups = (_equally_well, _table1, _ablations, _correlations, _equation_30)
    rows = [claim for group in groups for claim in group(experiment)]
    rows += [claim._replace(kind=CONSTANT) for claim in _constants(experiment)]
    rows += [claim._replace(kind=IDENTITY) for claim in _identities(experiment)]
    return tables.to_csv(pd.DataFrame(rows))


def verdict(estimate: Estimate, tolerance: Tolerance) -> str:
    """Apply the one rule for every claim that needs training.

    The claim is reproduced if the whole 95% interval is inside the tolerance, and differs if the
    whole interval is outside. Otherwise it is inconclusive, as it always is with one seed.
    """
    (low, high), (least, most) = estimate.interval, tolerance
    if least <= low and high <= most:
        return REPRODUCED
    return DIFFERS if high < least or low > most else INCONCLUSIVE


def has_official_weights(experiment: Experiment, runs: list[Run]) -> bool:
    """Tell whether every FID of the runs comes from pytorch-fid's own file of weights."""
    hashes = results.recorded(experiment, runs, "inception", "weights_sha256")
    return all(one.startswith(OFFICIAL_INCEPTION) for one in hashes)


class Evidence:
    """A model's runs on one of the paper's datasets, and their deviations from its protocol."""

    def __init__(
        self, experiment: Experiment, dataset: str, model: str, epochs: int = original.EPOCHS
    ) -> None:
        self.experiment = experiment
        name = experiment.dataset_shown_as(dataset)
        planned = experiment.runs(name, model) if name else []
        self.runs = results.finished(experiment, planned)
        self.deviations = _data_deviations(experiment, dataset, name if planned else None)
        if diverged := len(planned) - len(self.runs):
            self.deviations.append(f"{wording.counted(diverged, 'run')} diverged")
        if self.runs:
            ours = experiment.settings(self.runs[0])
            protocol = original.DATASET_PROTOCOL[dataset] | original.MODEL_PROTOCOL[model]
            theirs = Settings(**protocol, epochs=ours.epochs, seed=ours.seed)
            # The automatic network and latent size are the paper's on these datasets.
            chosen = {key: value for key, value in ours if value not in (Network(), None)}
            self.deviations += [
                f"other {key}" for key, value in chosen.items() if getattr(theirs, key) != value
            ]
            # A longer run has the trace of an earlier epoch, but not the scores of epoch 500.
            if ours.epochs < epochs or (ours.epochs > epochs == original.EPOCHS):
                self.deviations.append(wording.epochs(experiment, self.runs))

    def at(self, epoch: int, column: str, offset: float = 0) -> Estimate | None:
        """Return a trace's column plus `offset` at that epoch, or at the last one before it."""
        traces = (results.trace(self.experiment, run) for run in self.runs)
        values = [trace[column].loc[:epoch].iloc[-1] + offset for trace in traces]
        return Estimate.of(values) if values else None

    def fid(self) -> Estimate | None:
        """Return the FID, and add to `deviations` if it was not measured as in the paper."""
        config = self.experiment.config
        if not self.runs:
            return None
        if not (scored := self.experiment.scored_with("inception", self.runs)):
            self.deviations.append("no FID")
            return None
        if (count := config.samples_of(self.runs[0].dataset, "inception")) != original.SAMPLES:
            self.deviations.append(f"{count} samples")
        # TF32 is what pytorch-fid uses on a GPU. It moved an FID by 0.02%.
        precisions = results.recorded(self.experiment, self.runs, "inception", "precision")
        self.deviations += [name for name in precisions if name not in ("float32", "tf32")]
        return results.score(self.experiment, scored, "inception")


def _claim(
    sides: list[Evidence], text: str, published: str, ours: str, outcome: str, *notes: str
) -> Claim:
    """Return a claim's row. It is not tested unless all its runs follow the paper's protocol."""
    deviations = [*dict.fromkeys(note for side in sides for note in side.deviations)]
    note = "; ".join(filter(None, [*deviations, *notes]))
    return Claim(text, published, ours, UNTESTED if deviations else outcome, note)


def _value_claim(
    side: Evidence,
    text: str,
    published: str,
    ours: Estimate | None,
    tolerance: Tolerance,
    decimals: int,
    note: str = "",
) -> Claim:
    """Return the row of a claim that one model has a published value."""
    if ours is None:
        return _claim([side], text, published, "", UNTESTED)
    outcome, reason = verdict(ours, tolerance), ""
    if outcome == INCONCLUSIVE and not side.deviations:
        crossed = [f"{end:.4g}" for end in tolerance if abs(end - ours.mean) <= ours.margin]
        where = "inside" if tolerance[0] <= ours.mean <= tolerance[1] else "outside"
        why = ONE_SEED if ours.count == 1 else f"the interval crosses {wording.listed(crossed)}"
        reason = f"the mean is {where} the tolerance, but {why}"
    return _claim([side], text, published, ours.text(decimals), outcome, reason, note)


def _data_deviations(experiment: Experiment, dataset: str, name: str | None) -> list[str]:
    if name is None:
        return ["not run"]
    data = experiment.config.data(name)
    if data.source != dataset:
        return [f"on {experiment.dataset_label(name)}"]
    changes = {"resized": data.size, "held-out images": data.holdout}
    return [note for note, setting in changes.items() if setting]


def _around(value: float) -> Tolerance:
    return value * (1 - RELATIVE), value * (1 + RELATIVE)


def _equally_well(experiment: Experiment) -> Iterator[Claim]:
    """Test the central claim: no two of the three FIDs differ by over 15% of the lowest."""
    for dataset, printed in original.FID.items():
        sides = {model.upper(): Evidence(experiment, dataset, model) for model in printed}
        text = f"RS, SW and CW generate about equally well on {original.DATASETS[dataset]}"
        published = f"FID {min(printed.values())} to {max(printed.values())}"
        fids = {name: fid for name, side in sides.items() if (fid := side.fid()) is not None}
        ours, outcome, note = "", UNTESTED, ""
        if len(fids) == len(sides):
            means = [fid.mean for fid in fids.values()]
            ours = f"{min(means):.1f} to {max(means):.1f}"
            outcome, note = _compare_all(fids, RELATIVE * min(means))
        yield _claim([*sides.values()], text, published, ours, outcome, note)


def _compare_all(fids: dict[str, Estimate], limit: float) -> tuple[str, str]:
    """Return the verdict on "all gaps are within `limit`", and a note on the gap that decides."""
    ranked = sorted(fids, key=lambda name: fids[name].mean)
    gaps = {(low, high): fids[high].minus(fids[low]) for low, high in combinations(ranked, 2)}
    verdicts = {pair: verdict(gap, (-limit, limit)) for pair, gap in gaps.items()}
    outcome = min(verdicts.values(), key=(DIFFERS, INCONCLUSIVE, REPRODUCED).index)
    deciding = (pair for pair in gaps if verdicts[pair] == outcome)
    low, high = max(deciding, key=lambda pair: gaps[pair].mean)
    gap = gaps[low, high]
    if math.isinf(gap.margin):
        return outcome, ONE_SEED
    place = {REPRODUCED: "within", INCONCLUSIVE: "at the edge of", DIFFERS: "beyond"}[outcome]
    if gap.mean > gap.margin:
        meaning = f"a real gap, {place} the tolerance of {limit:.1f}"
    elif outcome == REPRODUCED:
        meaning = f"no clear gap, and within the tolerance of {limit:.1f}"
    else:
        meaning = f"too few seeds to compare with the tolerance of {limit:.1f}"
    return outcome, f"{low} is lower than {high} by {gap.text(1)}: {meaning}"


def _table1(experiment: Experiment) -> Iterator[Claim]:
    for dataset, printed in original.FID.items():
        for model, value in printed.items():
            side = Evidence(experiment, dataset, model)
            text = f"FID of {model.upper()} on {original.DATASETS[dataset]}"
            note = "" if has_official_weights(experiment, side.runs) else "local weights"
            yield _value_claim(side, text, str(value), side.fid(), _around(value), 1, note)


def _ablations(experiment: Experiment) -> Iterator[Claim]:
    """Test the errors and latent distances of section 5.2.1."""
    late = original.SETTLED
    titles = {"reconstruction_only": "λ = 0", "latent_only": "latent term alone", "rs": "λ = 100"}
    for model, epoch, published, tolerance in (
        ("reconstruction_only", 1, "39.5", _around(39.5)),
        ("reconstruction_only", late, "11.5", _around(11.5)),
        ("latent_only", late, "40 to 180", (40, 180)),
        ("rs", late, "11.5", _around(11.5)),
    ):
        side = Evidence(experiment, "mnist", model, epoch)
        text = f"MNIST, {titles[model]}: error at epoch {epoch}"
        yield _value_claim(side, text, published, side.at(epoch, "reconstruction"), tolerance, 1)
    for model, value in (("reconstruction_only", 1.0), ("latent_only", 1e-4), ("rs", 5e-3)):
        side = Evidence(experiment, "mnist", model, late)
        text = f"MNIST, {titles[model]}: RS at epoch {late}"
        ours, exact = side.at(late, "rs_paper", original.OFFSET), side.at(late, "rs")
        decimals, tolerance = 4 if ours and ours.mean < 0.1 else 2, (value / FACTOR, value * FACTOR)
        note = f"exact: {exact.mean:.2g}" if exact else ""
        yield _value_claim(side, text, f"{value:g}", ours, tolerance, decimals, note)


def _correlations(experiment: Experiment) -> Iterator[Claim]:
    for dataset, (other, value) in original.CORRELATION.items():
        side = Evidence(experiment, dataset, "rs")
        text = f"Correlation of RS and {other.upper()} on {original.DATASETS[dataset]}"
        ours = oscillations.correlation(experiment, side.runs, "rs_paper", other)
        exact = oscillations.correlation(experiment, side.runs, "rs", other)
        tolerance = value - CORRELATION, value + CORRELATION
        note = f"exact: {exact.mean:.2f}" if exact else ""
        yield _value_claim(side, text, str(value), ours, tolerance, 2, note)


def _equation_30(experiment: Experiment) -> Iterator[Claim]:
    """Test remark 12, that equation 30 does worse than equation 20, by two measures."""
    for measure, decimals in (("exact RS", 4), ("FID", 1)):
        sides = [Evidence(experiment, "mnist", model) for model in ("rs_coarse", "rs")]
        text = f"MNIST: equation 30 against 20, by {measure}"
        coarse, paper = (
            s.fid() if measure == "FID" else s.at(original.EPOCHS, "rs") for s in sides
        )
        ours, outcome, note = "", UNTESTED, ""
        if coarse and paper:
            ours = f"{coarse.text(decimals)} against {paper.text(decimals)}"
            gap = coarse.minus(paper)
            outcome = verdict(gap, (math.ulp(0), math.inf))  # Any gap above 0.
            note = ONE_SEED if math.isinf(gap.margin) else f"the gap is {gap.text(decimals)}"
        yield _claim(sides, text, "higher", ours, outcome, note)


def _exact_verdict(holds: object) -> str:
    """Return the verdict on a claim that needs no training, and so has no interval."""
    return REPRODUCED if holds else DIFFERS


def _is_close(ours: float, published: float) -> bool:
    return abs(ours - published) <= EXACT * published


def _constants(experiment: Experiment) -> Iterator[Claim]:
    for dataset, value in original.RANDOM_IMAGE_ERROR.items():
        text = f"Error of a random image of {original.DATASETS[dataset]}"
        name = next(iter(experiment.candidates_for(dataset)), None)
        note = "; ".join(_data_deviations(experiment, dataset, name))
        claim = Claim(text, f"{value:.2f}", note=note)
        if name:
            ours = files.read_json(experiment.paths.summary(name))["random_image_error"]
            outcome = UNTESTED if note else _exact_verdict(_is_close(ours, value))
            claim = claim._replace(reproduced=f"{ours:.2f}", verdict=outcome)
        yield claim
    curves = results.study(experiment, "xi_curves")
    for dim, value in original.NORMAL_POINT_DISTANCE.items():
        curve = curves[curves.dim == dim]
        ours = float(np.trapezoid(curve.exact0 * curve.density, curve.a))
        text = f"Mean distance of a normal point to N(0, I), N = {dim}"
        note = f"twice that is {2 * ours:.2f}"
        yield Claim(text, str(value), f"{ours:.3f}", _exact_verdict(_is_close(ours, value)), note)


def _identities(experiment: Experiment) -> Iterator[Claim]:
    """Test the five statements of the report on the cookbook."""
    table = dict(list(results.study(experiment, "statements").groupby("statement")))

    def equality(text: str, gaps: pd.Series, note: str) -> Claim:
        worst = gaps.abs().max()
        return Claim(text, "equal", f"within {worst:.0e}", _exact_verdict(worst <= SOLVER), note)

    for name, text in (
        ("duality", "Report 1: primal and dual transport"),
        ("factorisation", "Report 2: the best encoder and the transport cost"),
    ):
        yield equality(text, table[name].left - table[name].right, f"{len(table[name])} problems")

    rows = table["relaxation"]
    share = rows.left / rows.right
    rises = (rows.left.diff().dropna() >= -SOLVER).all() and _is_close(share.iloc[-1], 1)
    outcome = _exact_verdict(rises and (rows.left <= rows.right + SOLVER).all())
    ours = f"{share.iloc[0]:.3f} to {share.iloc[-1]:.3f}"
    note = f"λ from {rows.x.min():g} to {rows.x.max():g}"
    yield Claim("Report 3: relaxed cost over exact cost", "rises to 1", ours, outcome, note)

    rows = table["decoder_noise"]
    gaps = pd.concat([rows.left - (1 - rows.x).clip(lower=0), rows.right - 1])
    text = "Report 4: the two minimisers and their closed forms"
    yield equality(text, gaps, f"{len(rows)} noise levels")

    rows = table["aae_below_avb"]
    least = (rows.right - rows.left).min()
    text, ours = "Report 5: AVB's objective less AAE's", f"at least {least:.3f}"
    outcome = _exact_verdict(least >= -SOLVER)
    yield Claim(text, "not negative", ours, outcome, f"{len(rows)} problems")
