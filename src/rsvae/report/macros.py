"""macros.tex: a LaTeX macro for every fact about the experiment."""

from collections.abc import Mapping

from rsvae.base import files
from rsvae.experiment.paths import Run
from rsvae.experiment.runs import Experiment
from rsvae.experiment.scores import EXTRACTORS, frechet_label
from rsvae.report import claims, original, results
from rsvae.report.catalogue import catalogue
from rsvae.report.latex import escape
from rsvae.report.wording import counted, listed


def definitions(experiment: Experiment, numbers: Mapping[str, str]) -> str:
    """`numbers` are the texts that \\resultnumber gives."""
    lines = [rf"\newcommand{{\{name}}}{{{text}}}" for name, text in macros(experiment).items()]
    lines += [rf"\setresultnumber{{{name}}}{{{escape(text)}}}" for name, text in numbers.items()]
    return "\n".join([*lines, ""])


def macros(experiment: Experiment) -> dict[str, str]:
    reproduction = _of_reproduction(experiment) if experiment.config.reproduction else {}
    return _of_any_experiment(experiment) | reproduction


def _of_any_experiment(experiment: Experiment) -> dict[str, str]:
    config, runs, extractors = experiment.config, experiment.runs(), experiment.extractors()
    seeds = {len(experiment.runs(run.dataset, run.model)) for run in runs}
    reported = experiment.reported.datasets
    real_counts = sorted({results.real_count(experiment, name) for name in reported})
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
    )
    words = _words(
        PaperTitle=config.title or config.experiment,
        ExperimentName=config.experiment,
        RunCount=counted(len(runs), "run"),
        DatasetList=listed(map(experiment.dataset_label, experiment.datasets)),
        EpochList=listed(sorted({experiment.settings(run).epochs for run in runs}), "or"),
        SeedList=listed(sorted({run.seed for run in runs}), "or"),
        SampleCount=f"{config.samples:,}",
        RealCount=listed((f"{count:,}" for count in real_counts), "or"),
        DeviceList=listed(sorted({_device(experiment, run) for run in runs})),
        ScoreName=frechet_label(config.features[0]),
        FeatureList=listed(EXTRACTORS[extractor].label for extractor in extractors),
        FeaturePrecision=config.feature_precision,
        DivergedList=listed(diverged or [""]),
    )
    return {
        **words,
        **facts,
        "PaperAuthors": r" \and ".join(map(escape, config.authors)),
        "FeatureFacts": " ".join(_feature_facts(experiment, name) for name in extractors),
    }


def _of_reproduction(experiment: Experiment) -> dict[str, str]:
    config = experiment.config
    verdicts = results.claims(experiment).verdict.value_counts()
    costs = results.study(experiment, "distance_costs").iloc[0]
    tuned = experiment.reported.first_runs(None, "rs_tuned")
    sources = dict.fromkeys(config.data(run.dataset).source for run in tuned)
    best = [
        f"{original.BEST_FID[name]:.0f} on {original.DATASETS[name]}"
        for name in sources
        if name in original.BEST_FID
    ]
    words = _words(
        PublishedEpochs=original.EPOCHS,
        PublishedSamples=f"{original.SAMPLES:,}",
        TunedLabel=experiment.model_label("rs_tuned") if tuned else "",
        BestPublished=listed(best or [""]),
        ClaimCount=verdicts.sum(),
        ReproducedCount=verdicts.get(claims.REPRODUCED, 0),
        DiffersCount=verdicts.get(claims.DIFFERS, 0),
        UntestedCount=verdicts.get(claims.UNTESTED, 0),
        RelativeTolerance=f"{claims.RELATIVE:.0%}",
        FactorTolerance=claims.FACTOR,
        CorrelationTolerance=claims.CORRELATION,
        ConstantTolerance=f"{claims.CONSTANT:.0%}",
        SolverTolerance=claims.SOLVER,
        PublishedOffset=original.OFFSET,
        CostPoints=costs.points,
        CostScale=costs.scale,
        CostRepeats=costs.repeats,
    )
    products = catalogue(experiment)
    if "figure2" in products and (runs_shown := products["figure2"].runs):
        products.pop(f"samples_{runs_shown[0].dataset}", None)  # Its top row again.
    others = [
        rf"\{kind}figure{{{kind}_{name}}}{{{escape(experiment.dataset_label(name))}}}"
        for name in experiment.datasets
        for kind in ("samples", "traces")
        if f"{kind}_{name}" in products
    ]
    facts = _facts(IfTuned=tuned, IfBestPublished=best)
    return words | facts | {"OtherDatasetFigures": "".join(others)}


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
