"""The jobs of an experiment, from its images to its scores, each with its key.

A key is a hash of the job's name, settings and code, and of the keys of its inputs. It names the
folder that the job writes, so a job must run exactly when that folder is missing.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

from rsvae.config import records
from rsvae.config.experiment import Experiment
from rsvae.config.paths import STATE, VERSIONS, Run
from rsvae.config.registry import EXTRACTORS, PRIOR, SAMPLERS, SCORES
from rsvae.pipeline import sources
from rsvae.pipeline.versions import RECEIPT, Job, Output
from rsvae.studies import STUDIES
from rsvae.util import code_hashes, files
from rsvae.util.fingerprints import FileHashes, Fingerprint, flat, short_hash


class Jobs:
    """Lists an experiment's jobs in `all`, each after the jobs that make its inputs.

    The runs in `afresh` get a new version even if they are finished.
    """

    def __init__(self, experiment: Experiment, afresh: Collection[Run] = ()) -> None:
        self.experiment, self.config, self.paths = experiment, experiment.config, experiment.paths
        self.hashes = FileHashes(STATE / "hashes.json")
        self.hash_code = cache(code_hashes.hash_code)
        self.hash_file = cache(partial(code_hashes.hash_file, hash_content=self.hashes.of))
        self._code_key = cache(lambda *references: short_hash(self.hash_code(*references)))
        self.data_hashes = cache(sources.data_hashes)
        self._by_folder: dict[Path, Job] = {}

        self.data = {name: self._data(name) for name in self.config.datasets}
        # A run has a training job for each of its `score_epochs`, and a last one.
        self.trainings = {run: self._trainings(run, run in afresh) for run in experiment.runs()}
        self.train = {run: trainings[-1] for run, trainings in self.trainings.items()}
        self._weights = cache(self._feature_weights)
        self._real_features = cache(self._features_of_real_images)
        for run, trainings in self.trainings.items():
            for train in trainings:
                self._evaluate(run, train)
        for baseline in experiment.real_baselines():
            for extractor in experiment.features(baseline):
                features = self._real_features(baseline.dataset, extractor, "baseline")
                parent = self.paths.store(f"baseline_score/{extractor}/{baseline.dataset}")
                self._score(
                    "baseline_score",
                    parent,
                    self.paths.score(extractor, baseline),
                    features,
                    baseline,
                )
        for name in STUDIES:
            parent, code = self.paths.store(f"studies/{name}"), f"rsvae.studies.{name}:run"
            outputs = {"table": self.paths.study(name)}
            self._add("study", parent, "", outputs, {}, {"function": code}, [code])
        self.all = [*self._by_folder.values()]

    def _job(
        self,
        rule: str,
        parent: Path,
        function: str,
        outputs: dict[str, Path],
        inputs: dict[str, Output],
        settings: dict[str, Any],
        parts: Collection[str] = (),
        **more: Any,
    ) -> Job:
        """Return a job whose folder is in `parent`.

        `parts` is the code that the function loads by name. An empty `function` stands for the
        function of `steps` that is named after the rule.
        """
        references = (*filter(None, [function]), *parts)
        name = str(parent).removeprefix(str(self.paths.root))
        input_keys = {role: source.key for role, source in inputs.items()}
        key = short_hash([name, settings, self._code_key(*references), input_keys])
        function = function or f"rsvae.pipeline.steps:{rule}"
        code = self.hash_code(*references)
        return Job(rule, parent / key, function, outputs, inputs, settings, code, **more)

    def _add(self, *arguments: Any, **more: Any) -> Job:
        return self._register(self._job(*arguments, **more))

    def _register(self, job: Job) -> Job:
        return self._by_folder.setdefault(job.folder, job)

    def _inputs(self, dataset: str, *roles: str) -> dict[str, Output]:
        return {role: Output(self.data[dataset], role) for role in roles}

    def _data(self, dataset: str) -> Job:
        settings = self.config.data(dataset).model_dump(mode="json", exclude_defaults=True)
        options = {"source": settings.pop("source"), "data_dirs": self.config.data_dirs}
        settings["source_hash"] = sources.source_hash(options["source"], self.hashes)
        parent, outputs = self.paths.store(f"data/{dataset}"), self.paths.data(dataset)
        code = ["rsvae.data.prepare:prepare"]
        job = self._job("data", parent, "", outputs, {}, settings, code, options=options)
        job.content_keys.update(sources.content_keys(job, self.data_hashes))
        return self._register(job)

    def _trainings(self, run: Run, afresh: bool) -> list[Job]:
        epochs = self.experiment.score_epochs(run)
        return [
            self._train(run, *span, afresh)
            for span in zip([0, *epochs], [*epochs, None], strict=True)
        ]

    def _train(self, run: Run, after: int, until: int | None, afresh: bool) -> Job:
        """Return the job that resumes after one epoch, and trains until another or to the end."""
        settings, stage = self.experiment.settings(run), self.paths.at_epoch(run, until)
        if until and settings.schedule == "constant":  # More epochs will then not change this key.
            settings = settings.model_copy(update={"epochs": until})
        inputs = self._inputs(run.dataset, "images", "test_images", "summary")
        if settings.uses_labels:
            inputs |= self._inputs(run.dataset, "labels", "test_labels")
        if not self.experiment.is_trained(run):
            inputs["file"] = Output(self._author_weights(run.dataset), "weights")
        options = self.config.model_dump(include={"device", "cuda_graphs"})
        options |= {"run": self.paths.run(run), "afresh": afresh, "after": after, "until": until}
        options["holdout"] = self.config.data(run.dataset).holdout
        job = self._job(
            "train",
            self.paths.run(stage) / VERSIONS,
            "",
            self.paths.trained(stage),
            inputs,
            # Defaults stay out of the key, so a release with a new setting trains nothing again.
            settings.model_dump(mode="json", exclude_defaults=True),
            records.training_code(settings, None),
            options=options,
            run=run,
        )
        job = replace(job, settings=settings.model_dump(mode="json"))
        return self._register(replace(job, folder=self._variant(job, afresh)))

    def _variant(self, job: Job, afresh: bool) -> Path:
        """Return the run's folder among KEY, KEY-1, KEY-2...

        Some of a run's code is known only after it has run: the network that `auto` chose, and the
        files that the user's code imported or opened. The receipt lists them. If one has changed
        since, the run gets the next free number.
        """
        parent, key = job.folder.parent, job.folder.name
        taken = {path.parent.name: path for path in parent.glob(f"{key}*/{RECEIPT}")}
        for name in [] if afresh else sorted(taken, key=lambda n: (len(n), n), reverse=True):
            recorded = Fingerprint(**files.read_json(taken[name])["fingerprint"])
            same_settings = flat(recorded.settings).items() <= flat(job.settings).items()
            if same_settings and not code_hashes.changed(recorded.code, job.code, self.hash_file):
                return parent / name
        names = (f"{key}-{number}" if number else key for number in count())
        return parent / next(name for name in names if name not in taken)

    def _author_weights(self, dataset: str) -> Job:
        source = self.config.data(dataset).source
        parent = self.paths.store(f"networks/turinici/{source}")
        outputs = {"weights": self.paths.authors_weights(source)}
        options = {"data_dirs": self.config.data_dirs}
        return self._add(
            "authors_weights", parent, "", outputs, {}, {"source": source}, options=options
        )

    def _feature_weights(self, extractor: str, dataset: str) -> Output:
        outputs = self.paths.extractor_files(extractor, dataset)
        if not EXTRACTORS[extractor].pretrained:
            job = self._add(
                "classifier",
                self.paths.store(f"networks/{dataset}/classifier"),
                "rsvae.evaluation.classifier:write_classifier",
                outputs,
                self._inputs(dataset, "images", "labels"),
                {},
                options={"device": self.config.device},
            )
            return Output(job, "weights")
        named = {"inception": self.config.fid_weights, "dinov2": self.config.dinov2}.get(extractor)
        settings = {"extractor": extractor, "source_hash": sources.weights_hash(named, self.hashes)}
        options = {"named": str(named or ""), "data_dirs": self.config.data_dirs}
        parent = self.paths.store(f"networks/{extractor}")
        function = "rsvae.pipeline.steps:pretrained_weights"
        job = self._job(f"{extractor}_weights", parent, "", outputs, {}, settings, options=options)
        return Output(self._register(replace(job, function=function)), "weights")

    def _evaluate(self, run: Run, train: Job) -> None:
        """Add the jobs that follow a training. Their folders are inside its version's folder.

        The weights of an earlier epoch only get the scores of the prior's samples.
        """
        paths, recipe = self.paths, self.experiment.settings(run)
        stage = paths.at_epoch(run, train.options["until"])
        weights = {"weights": Output(train, "weights")}
        images = self._inputs(run.dataset, "images", *["labels"] * recipe.conditional)
        both_sets = self._inputs(run.dataset, "images", "test_images")
        count = self.config.samples_of(run.dataset)
        settings = {"count": count, "seed": run.seed, "network": recipe.network.name}
        if stage == run:
            self._add(
                "latents",
                train.folder / "latents",
                "rsvae.evaluation.latents:write_latents",
                paths.latents(run),
                weights | both_sets | self._inputs(run.dataset, "labels", "test_labels"),
                settings,
                run=run,
            )
        for sampler in self.experiment.samplers(run) if stage == run else [PRIOR]:
            samples = self._add(
                "samples",
                train.folder / f"samples/{sampler}",
                "rsvae.evaluation.samples:write_samples",
                {"samples": paths.samples(stage, sampler)},
                weights | images,
                settings | {"sampler": sampler},
                [] if sampler == PRIOR else [SAMPLERS[sampler].code],
                run=run,
            )
            if stage == run:
                self._add(
                    "memorisation",
                    train.folder / f"memorisation/{sampler}",
                    "rsvae.evaluation.neighbours:write_nearest",
                    {"nearest": paths.nearest(run, sampler)},
                    {"samples": Output(samples, "samples"), **both_sets},
                    {},
                    run=run,
                )
            for extractor in self.experiment.features(run):
                features = self._features(
                    "features",
                    train.folder / f"features/{extractor}/{sampler}",
                    paths.features(extractor, stage, sampler),
                    Output(samples, "samples"),
                    (run.dataset, extractor, sampler),
                    run=run,
                )
                parent = train.folder / f"score/{extractor}/{sampler}"
                self._score("score", parent, paths.score(extractor, stage, sampler), features, run)

    def _features_of_real_images(self, dataset: str, extractor: str, kind: str) -> Job:
        """`kind` is "test", or "baseline" for the training images that are scored like samples."""
        name = f"{dataset}/test" if kind == "test" else self.experiment.real_baseline(dataset)
        return self._features(
            f"{kind}_features",
            self.paths.store(f"{kind}_features/{extractor}/{dataset}"),
            self.paths.features(extractor, name),
            Output(self.data[dataset], "test_images" if kind == "test" else "images"),
            (dataset, extractor, PRIOR),
        )

    def _features(
        self,
        rule: str,
        parent: Path,
        path: Path,
        images: Output,
        scoring: tuple[str, str, str],
        run: Run | None = None,
    ) -> Job:
        dataset, extractor, _ = scoring
        settings = {"extractor": extractor, "count": self.config.samples_of(*scoring)}
        return self._add(
            rule,
            parent,
            "rsvae.evaluation.extraction:write_features",
            {"features": path},
            {"images": images, "weights": self._weights(extractor, dataset)},
            settings | {"precision": self.config.precision_of(dataset)},
            [EXTRACTORS[extractor].code],
            options={"device": self.config.device},
            run=run,
        )

    def _score(self, rule: str, parent: Path, path: Path, features: Job, run: Run) -> None:
        extractor = features.settings["extractor"]
        real = self._real_features(run.dataset, extractor, "test")
        self._add(
            rule,
            parent,
            "rsvae.evaluation.scoring:write_scores",
            {"score": path},
            {"real": Output(real, "features"), "generated": Output(features, "features")},
            {},
            [entry.code for entry in SCORES],
            run=features.run,
        )
