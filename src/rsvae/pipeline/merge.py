"""The target `merge`: copies the small files of finished runs into results/reference.

Published runs are records. Each says what made it, and later code never makes it outdated.
"""

import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

from rsvae.config import records
from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.config.registry import Scoring
from rsvae.data.datasets import DATASETS
from rsvae.evaluation.weights import same_origin
from rsvae.pipeline import status
from rsvae.pipeline.jobs import Jobs
from rsvae.studies import STUDIES
from rsvae.util import files
from rsvae.util.errors import InputError
from rsvae.util.fingerprints import Fingerprint, flat

# The first seed of these keeps its weights, so that a visitor can draw samples at once.
WITH_WEIGHTS = ("rs", "rs_sharp")


def merge(source: Experiment, target: Experiment) -> tuple[list[Run], dict[Run, str]]:
    """Copy the finished runs that `target` lists. Return them, and why each other was skipped."""
    described, listed = target.paths.experiment(), set(target.runs())
    held = Experiment.load(described) if described.exists() else replace(target, only=frozenset())
    skipped = _skipped(source, target)
    new = [run for run in source.runs() if run not in skipped]
    kept = [run for run in held.runs() if run not in new]
    for experiment, runs in ((source, new), (held, kept)):
        for run in runs:
            if run not in listed:
                raise InputError(
                    f"{target.paths.root} holds {run}, which its preset no longer lists"
                )
            require_protocol(experiment, target, run)
    for run, other in product(new, kept):
        if run.dataset == other.dataset:
            ours, theirs = _provenance(source, run), _provenance(held, other)
            if unlike := [name for name in ours if ours[name] != theirs.get(name, ours[name])]:
                raise InputError(f"{run} had {unlike[0]} than {other} in {target.paths.root}")
    if not new:
        return [], skipped

    paths = set()
    for run in new:
        _drop_other_training(source, target, run)
        paths |= {*_files(source, target, run)}
        paths |= _matching_baselines(source, run)
        if "classifier" in source.features(run):
            _drop_baseline_of_another_classifier(source, target, run)
    # One study is timed, so each machine's copy would change the published numbers.
    paths |= {source.paths.study(name) for name in STUDIES if not target.paths.study(name).exists()}
    for path in paths:
        files.copy(path, target.paths.root / path.relative_to(source.paths.root))
    merged = replace(target, only=frozenset(kept + new))
    merged.save(described)
    # Figures show only a model's first seed, so the other seeds' sheets would waste space.
    for run in set(merged.runs()) - set(merged.first_runs()):
        target.paths.sheets(run).unlink(missing_ok=True)
    return new, skipped


def require_protocol(experiment: Experiment, target: Experiment, run: Run) -> None:
    """Raise an error unless the run's recorded settings and scoring are the preset's."""

    # The first scoring is required. The others are optional, but must follow the preset too.
    first, *others = target.scorings(run)
    scorings = [one for one in experiment.scorings(run) if one in (first, *others)]
    came_earlier = _is_published(experiment, target, run) and target.score_file(run, first).exists()

    def protocol(of: Experiment, training: dict[str, object]) -> Fingerprint:
        scoring = {
            "samples": [of.config.samples_of(run.dataset, *one) for one in scorings],
            "feature_precision": of.config.precision_of(run.dataset).replace("tf32", "float32"),
            "features": came_earlier or first in of.scorings(run),
        }
        data = of.config.data(run.dataset).model_dump()
        if data["source"] not in DATASETS:  # A path is valid on one machine only.
            data["source"] = None
        return Fingerprint(flat(training | scoring | data), {}, {})

    settings = target.settings(run)
    recorded = protocol(experiment, records.read(experiment.paths.run(run))["settings"])
    if changed := protocol(target, settings.model_dump()).changes(recorded, settings.defaults()):
        raise InputError(
            f"{experiment.paths.root}: {run} differs from the preset of {target.paths.root} in "
            + ", ".join(changed)
        )


def _skipped(experiment: Experiment, target: Experiment) -> dict[Run, str]:
    skipped, listed = {}, set(target.runs())
    for run, (_, state) in status.states(Jobs(experiment)).items():
        if run not in listed:
            skipped[run] = "not in the preset"
        elif state not in (status.SCORED, status.DIVERGED):
            skipped[run] = "not scored" if state == "trained" else state
        elif missing := [p for p in _files(experiment, target, run) if not p.exists()]:
            skipped[run] = f"{missing[0]} is missing"
    return skipped


def _files(experiment: Experiment, target: Experiment, run: Run) -> list[Path]:
    paths = experiment.paths
    scorings = [one for one in experiment.scorings(run) if one in target.scorings(run)]
    found = [paths.record(run), paths.trace(run), paths.sheets(run), paths.probe(run)]
    found.append(paths.summary(run.dataset))
    for scoring in scorings:
        found += [experiment.score_file(run, scoring), paths.nearest(run, scoring.sampler)]
    if Scoring("classifier") in scorings:
        found.append(paths.classifier_record(run.dataset))
    if run.model in WITH_WEIGHTS and run.seed == 0 and run.dataset not in target.tuning_datasets:
        found.append(paths.weights(run))
    return found


def _is_published(source: Experiment, target: Experiment, run: Run) -> bool:
    """Return whether `target` holds this same training, and not just the same settings."""
    old, new = target.paths.trace(run), source.paths.trace(run)
    return old.exists() and old.read_bytes() == new.read_bytes()


def _drop_other_training(source: Experiment, target: Experiment, run: Run) -> None:
    """Delete a published run and its scores, if another training is about to replace it."""
    if target.paths.run(run).exists() and not _is_published(source, target, run):
        shutil.rmtree(target.paths.run(run))
        for scoring in target.scorings(run):
            target.score_file(run, scoring).unlink(missing_ok=True)


def _matching_baselines(experiment: Experiment, run: Run) -> set[Path]:
    """Return the real-data baseline's scores that were computed in the same way as the run's."""
    baseline, score = experiment.real_baseline(run.dataset), experiment.paths.score
    pairs = ((score(name, baseline), score(name, run)) for name in experiment.features(run))
    return {real for real, own in pairs if real.exists() and _same_scoring(real, own)}


def _drop_baseline_of_another_classifier(source: Experiment, target: Experiment, run: Run) -> None:
    baseline = target.paths.score("classifier", target.real_baseline(run.dataset))
    own = source.paths.score("classifier", run)
    if files.read_json(own) and baseline.exists() and not _same_scoring(baseline, own):
        baseline.unlink()


def _same_scoring(first: Path, second: Path) -> bool:
    """Return whether two scores were computed alike. A diverged run's file is empty."""
    a, b = files.read_json(first), files.read_json(second)
    return (
        bool(a and b) and a["samples"] == b["samples"] and same_origin(a["features"], b["features"])
    )


def _provenance(experiment: Experiment, run: Run) -> dict[str, str]:
    """Return the hashes that runs in one table must share, keyed by the words for a mismatch."""
    hashes = {"other images": records.read(experiment.paths.run(run))["data_sha256"]}
    if "classifier" in experiment.features(run):
        score = files.read_json(experiment.paths.score("classifier", run))
        hashes |= {"another classifier": score["features"]["weights_sha256"]} if score else {}
    return hashes
