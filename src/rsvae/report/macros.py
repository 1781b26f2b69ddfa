"""macros.tex: a LaTeX macro for every fact about the experiment."""

from collections.abc import Iterable, Mapping

import pandas as pd

from rsvae.config.experiment import Experiment
from rsvae.config.paths import Run
from rsvae.config.registry import EXTRACTORS, SAMPLERS, score_label
from rsvae.report import claims, original, results, selection
from rsvae.report.catalogue import catalogue
from rsvae.report.latex import escape
from rsvae.report.wording import counted, listed
from rsvae.util import files

VERBS = {
    claims.REPRODUCED: ("is reproduced", "are reproduced"),
    claims.DIFFERS: ("differs", "differ"),
    claims.INCONCLUSIVE: ("is inconclusive", "are inconclusive"),
    claims.UNTESTED: ("is not tested at this scale", "are not tested at this scale"),
}


def definitions(experiment: Experiment, numbers: Mapping[str, str], shown: Iterable[str]) -> str:
    """`numbers` are the texts of \\resultnumber, and `shown` the files of figures and tables."""
    lines = [rf"\newcommand{{\{name}}}{{{text}}}" for name, text in macros(experiment).items()]
    lines += [rf"\setresultnumber{{{name}}}{{{escape(text)}}}" for name, text in numbers.items()]
    # arXiv finds the files that a paper uses by their literal paths, and deletes the others.
    for file in shown:
        command = "input" if file.endswith(".tex") else "includegraphics"
        lines.append(rf"\setresultfile{{{file}}}{{\{command}{{{file}}}}}")
    return "\n".join([*lines, ""])


def macros(experiment: Experiment) -> dict[str, str]:
    reproduction = _of_reproduction(experiment) if experiment.config.reproduction else {}
    return _of_any_experiment(experiment) | reproduction


def _of_any_experiment(experiment: Experiment) -> dict[str, str]:
    config, runs, extractors = experiment.config, experiment.runs(), experiment.extractors()
    seeds = {len(experiment.runs(run.dataset, run.model)) for run in runs}
    reported, trained = experiment.reported.datasets, [*filter(experiment.is_trained, runs)]
    real_counts = sorted({results.real_count(experiment, name) for name in reported})
    sample_counts = sorted({results.sample_count(experiment, name) for name in reported})
    fewer = [
        f"{count:,} for {(EXTRACTORS[name] if name in EXTRACTORS else SAMPLERS[name]).label}"
        for name, count in config.fewer_samples.items()
    ]
    diverged = [
        f"{experiment.model_label(run.model)} on {experiment.dataset_label(run.dataset)} "
        f"(seed {run.seed}, epoch {epoch})"
        for run in runs
        if (epoch := results.diverged_epoch(experiment, run))
    ]
    facts = _facts(
        IfTitle=config.title,
        IfAuthors=config.authors,
        IfFid=config.features[0] == "inception",
        IfOfficialWeights=results.has_official_weights(experiment, runs),
        IfFewSamples=real_counts[0] < original.SAMPLES,
        IfOneSeed=seeds == {1},
        IfFloors=experiment.floors(),
        IfDiverged=diverged,
        IfFewerSamples=fewer,
    )
    words = _words(
        PaperTitle=config.title or config.experiment,
        ExperimentName=config.experiment,
        RunCount=counted(len(trained), "run"),
        DatasetList=listed(map(experiment.dataset_label, reported)),
        EpochList=listed(sorted({experiment.settings(run).epochs for run in runs}), "or"),
        SeedList=listed(sorted({run.seed for run in runs}), "or"),
        SampleCount=listed((f"{count:,}" for count in sample_counts), "or"),
        RealCount=listed((f"{count:,}" for count in real_counts), "or"),
        DeviceList=listed(sorted({_device(experiment, run) for run in trained or runs})),
        ScoreName=score_label(config.features[0]),
        FeatureList=listed(EXTRACTORS[extractor].label for extractor in extractors),
        FeaturePrecision=listed(sorted({*map(config.precision_of, reported)}), "or"),
        FewerSamplesList=listed(fewer or [""]),
        DivergedList=listed(diverged or [""]),
    )
    return {
        **words,
        **facts,
        "PaperAuthors": r" \and ".join(map(escape, config.authors)),
        "FeatureFacts": " ".join(_feature_facts(experiment, name) for name in extractors),
    }


def _of_reproduction(experiment: Experiment) -> dict[str, str]:
    table = results.claims(experiment)
    trained = table.kind == claims.EXPERIMENT
    costs = results.study(experiment, "distance_costs").iloc[0]
    runs = experiment.reported.first_runs()
    models = {run.model for run in runs}
    words = _words(
        PublishedEpochs=original.EPOCHS,
        PublishedSamples=f"{original.SAMPLES:,}",
        ClaimCount=trained.sum(),
        ClaimVerdicts=_verdicts(table.verdict[trained]),
        CheckCount=(~trained).sum(),
        CheckVerdicts=_verdicts(table.verdict[~trained]),
        RelativeTolerance=f"{claims.RELATIVE:.0%}",
        FactorTolerance=claims.FACTOR,
        CorrelationTolerance=claims.CORRELATION,
        ConstantTolerance=f"{claims.EXACT:.0%}",
        SolverTolerance=claims.SOLVER,
        PublishedOffset=original.OFFSET,
        CostPoints=costs.points,
        CostScale=costs.scale,
        CostRepeats=costs.repeats,
    )
    products = catalogue(experiment)
    if "figure2" in products and (runs_shown := products["figure2"].runs):
        products.pop(f"samples_{runs_shown[0].dataset}", None)  # Its top row again.
    for run in selection.with_image_term(experiment):
        if [run] == experiment.first_runs(run.dataset):  # The figure of that term shows it.
            products.pop(f"samples_{run.dataset}", None)
            products.pop(f"traces_{run.dataset}", None)
    others = [
        rf"\{kind}figure{{{kind}_{name}}}{{{escape(experiment.dataset_label(name))}}}"
        for name in experiment.datasets
        for kind in ("samples", "traces")
        if f"{kind}_{name}" in products
    ]
    facts = _facts(
        IfTuned="rs_tuned" in models,
        IfImageTerm=selection.with_image_term(experiment),
        IfAuthorsWeights=not all(map(experiment.is_trained, runs)),
    )
    return words | facts | {"OtherDatasetFigures": "".join(others)}


def _verdicts(verdicts: pd.Series) -> str:
    """As in "9 are reproduced and 1 differs"."""
    counts = verdicts.value_counts()
    told = (
        f"{counts[verdict]} {one if counts[verdict] == 1 else several}"
        for verdict, (one, several) in VERBS.items()
        if verdict in counts
    )
    return listed(told)


def _words(**texts: object) -> dict[str, str]:
    return {name: escape(str(text)) for name, text in texts.items()}


def _facts(**facts: object) -> dict[str, str]:
    """Each becomes a macro of two arguments, which gives the first if the fact holds."""
    return {name: r"\UseFirst" if holds else r"\UseSecond" for name, holds in facts.items()}


def _device(experiment: Experiment, run: Run) -> str:
    record = files.read_json(experiment.paths.record(run))
    threads = counted(record["threads"], "CPU thread")
    return threads if record["device"] == "cpu" else str(record["device"])


def _feature_facts(experiment: Experiment, extractor: str) -> str:
    """As calls of the macros in results.tex, which hold the words."""
    if EXTRACTORS[extractor].pretrained:
        runs = experiment.runs() + experiment.floors()
        hashes = [whole[:8] for whole in results.weight_hashes(experiment, runs, extractor)]
        return _call("weightsnote", EXTRACTORS[extractor].label, listed(hashes or [""], "or"))
    tasks = []
    for dataset in experiment.datasets_scored_with(extractor):
        record = files.read_json(experiment.paths.classifier_record(dataset))
        accuracy = f"{record['training_accuracy']:.0%}"
        tasks.append(_call(f"learnt{record['task']}", experiment.dataset_label(dataset), accuracy))
    return rf"\classifiernote{{{'; '.join(tasks)}}}"


def _call(macro: str, *arguments: str) -> str:
    return f"\\{macro}" + "".join(f"{{{escape(text)}}}" for text in arguments)
