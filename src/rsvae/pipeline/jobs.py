"""The jobs of an experiment, from its images to its scores, each with its key.

A key is a hash of the job's name, settings and code, and of the keys of its inputs. It names the
folder that the job writes, so a job must run exactly when that folder is missing.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from rsvae.config import records
from rsvae.config.experiment import Experiment
from rsvae.config.paths import STATE, VERSIONS, Run
from rsvae.config.registry import EXTRACTORS, PRIOR, SAMPLERS, SCORES
from rsvae.pipeline import sources
from rsvae.pipeline.versions import FORCED, RECEIPT, Job, Output
from rsvae.studies import STUDIES
from rsvae.util import code_hashes, files
from rsvae.util.fingerprints import FileHashes, Fingerprint, flat, short_hash

STEPS = "rsvae.pipeline.steps"


class Jobs:
    """Lists an experiment's jobs in `all`, each after the jobs that make its inputs.

    The runs in `forced` get a new version even if they are finished. If it holds None, so do the
    classifier and the real images' features.
    """

    def __init__(self, experiment: Experiment, forced: Collection[Run | None] = ()) -> None:
        self.experiment, self.config, self.paths = experiment, experiment.config, experiment.paths
        self.forced, self.hashes = forced, FileHashes(STATE / "hashes.json")
        self.hash_code = cache(code_hashes.hash_code)
        self.hash_file = cache(partial(code_hashes.hash_file, hash_content=self.hashes.of))
        self.data_hashes = cache(sources.data_hashes)
        self._code_key = cache(lambda *references: short_hash(self.hash_code(*references)))
        self._weights, self._real = cache(self._feature_weights), cache(self._real_features)
        self._by_folder: dict[Path, Job] = {}

        self.data = {name: self._data(name) for name in self.config.datasets}
        # A run has a training job for each of its `score_epochs`, and a last one.
        self.trainings = {run: self._trainings(run) for run in experiment.runs()}
        self.train = {run: trainings[-1] for run, trainings in self.trainings.items()}
        for run, trainings in self.trainings.items():
            for train in trainings:
                self._evaluate(run, train)
        for baseline in experiment.real_baselines():
            for name in experiment.features(baseline):
                parent = self.paths.store(f"baseline_score/{name}/{baseline.dataset}")
                features = self._real(baseline.dataset, name, "baseline")
                path = self.paths.score(name, baseline)
                self._score("baseline_score", parent, path, features, baseline.dataset)
        for name in STUDIES:
            parent, code = self.paths.store(f"studies/{name}"), f"rsvae.studies.{name}:run"
            outputs, settings = {"table": self.paths.study(name)}, {"function": code}
            self._add(self._job("study", parent, [code], outputs, {}, settings, f"{STEPS}:study"))
        self.all = [*self._by_folder.values()]

    def _job(
        self,
        rule: str,
        parent: Path,
        code: list[str],
        outputs: dict[str, Path],
        inputs: dict[str, Output],
        settings: dict[str, Any],
        function: str | None = None,
        **more: Any,
    ) -> Job:
        """Return a job whose folder is in `parent`. By default it calls the first of `code`."""
        name = str(parent).removeprefix(str(self.paths.root))
        input_keys = {role: source.key for role, source in inputs.items()}
        key = short_hash([name, settings, self._code_key(*code), input_keys])
        function, hashes = function or code[0], self.hash_code(*code)
        return Job(rule, parent / key, function, outputs, inputs, settings, hashes, **more)

    def _add(self, job: Job) -> Job:
        return self._by_folder.setdefault(job.folder, job)

    def _add_variant(self, job: Job, is_current: Callable[[Fingerprint], bool]) -> Job:
        """Add a job that can have several versions with one key: KEY, KEY-1, KEY-2...

        It takes the newest version whose receipt is current. If there is none, or if the job is
        forced, it takes the next number. A forced job stays forced until it has finished.
        """
        parent, key = job.folder.parent, job.folder.name
        is_forced = job.run in self.forced and job.rule != "features"
        names = sorted((path.name for path in parent.glob(f"{key}*")), key=lambda n: (len(n), n))
        for name in reversed(names):
            if (parent / name / RECEIPT).exists():
                recorded = Fingerprint(**files.read_json(parent / name / RECEIPT)["fingerprint"])
                if not is_forced and is_current(recorded):
                    return self._add(replace(job, folder=parent / name))
            elif (parent / name / FORCED).exists():
                return self._add(replace(job, folder=parent / name, is_forced=True))
        last = names[-1] if names else key
        if (parent / last / RECEIPT).exists():
            last = f"{key}-{int(last.partition('-')[2] or 0) + 1}"
        return self._add(replace(job, folder=parent / last, is_forced=is_forced))

    def _inputs(self, dataset: str, *roles: str) -> dict[str, Output]:
        return {role: Output(self.data[dataset], role) for role in roles}

    def _data(self, dataset: str) -> Job:
        settings = self.config.data(dataset).model_dump(mode="json", exclude_defaults=True)
        options = {"source": settings.pop("source"), "data_dirs": self.config.data_dirs}
        settings["source_hash"] = sources.source_hash(options["source"], self.hashes)
        parent, outputs = self.paths.store(f"data/{dataset}"), self.paths.data(dataset)
        code = ["rsvae.data.prepare:prepare"]
        job = self._job(
            "data", parent, code, outputs, {}, settings, f"{STEPS}:data", options=options
        )
        job.content_keys.update(sources.content_keys(job, self.data_hashes))
        return self._add(job)

    def _trainings(self, run: Run) -> list[Job]:
        epochs = self.experiment.score_epochs(run)
        spans = zip([0, *epochs], [*epochs, None], strict=True)
        return [self._train(run, after, until) for after, until in spans]

    def _train(self, run: Run, after: int, until: int | None) -> Job:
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
        options |= {"run": self.paths.run(run), "after": after, "until": until}
        options["holdout"] = self.config.data(run.dataset).holdout
        job = self._job(
            "train",
            self.paths.run(stage) / VERSIONS,
            records.training_code(settings, None),
            self.paths.trained(stage),
            inputs,
            # Defaults stay out of the key, so a release with a new setting trains nothing again.
            settings.model_dump(mode="json", exclude_defaults=True),
            f"{STEPS}:train",
            options=options,
            run=run,
        )
        values = settings.model_dump(mode="json")

        def is_current(recorded: Fingerprint) -> bool:
            # Only the receipt lists the network that `auto` chose, and the user's other files.
            changed = code_hashes.changed(recorded.code, job.code, self.hash_file)
            return not changed and flat(recorded.settings).items() <= flat(values).items()

        return self._add_variant(replace(job, settings=values), is_current)

    def _author_weights(self, dataset: str) -> Job:
        source, rule = self.config.data(dataset).source, "authors_weights"
        parent, settings = self.paths.store(f"networks/turinici/{source}"), {"source": source}
        outputs = {"weights": self.paths.authors_weights(source)}
        job = self._job(rule, parent, [], outputs, {}, settings, f"{STEPS}:{rule}")
        return self._add(replace(job, options={"data_dirs": self.config.data_dirs}))

    def _feature_weights(self, extractor: str, dataset: str) -> Output:
        outputs = self.paths.extractor_files(extractor, dataset)
        if not EXTRACTORS[extractor].pretrained:
            parent = self.paths.store(f"networks/{dataset}/classifier")
            code = ["rsvae.evaluation.classifier:write_classifier"]
            inputs = self._inputs(dataset, "images", "labels")
            options = {"device": self.config.device}
            job = self._job("classifier", parent, code, outputs, inputs, {}, options=options)
            return Output(self._add_variant(job, lambda recorded: True), "weights")
        named = {"inception": self.config.fid_weights, "dinov2": self.config.dinov2}.get(extractor)
        settings = {"extractor": extractor, "source_hash": sources.weights_hash(named, self.hashes)}
        parent, function = self.paths.store(f"networks/{extractor}"), f"{STEPS}:pretrained_weights"
        job = self._job(f"{extractor}_weights", parent, [], outputs, {}, settings, function)
        job.options.update(named=str(named or ""), data_dirs=self.config.data_dirs)
        return Output(self._add(job), "weights")

    def _evaluate(self, run: Run, train: Job) -> None:
        """Add the jobs that follow a training. Their folders are inside its version's folder.

        The weights of an earlier epoch only get the scores of the prior's samples.
        """
        paths, recipe, dataset = self.paths, self.experiment.settings(run), run.dataset
        stage = paths.at_epoch(run, train.options["until"])
        weights = {"weights": Output(train, "weights")}
        both_sets = self._inputs(dataset, "images", "test_images")
        count = self.config.samples_of(dataset)
        settings = {"count": count, "seed": run.seed, "network": recipe.network.name}

        def add(folder: str, *arguments: Any) -> Job:
            rule = folder.partition("/")[0]
            return self._add(self._job(rule, train.folder / folder, *arguments, run=run))

        def samples_from(sampler: str) -> Output:
            code = ["rsvae.evaluation.samples:write_samples"]
            code += [] if sampler == PRIOR else [SAMPLERS[sampler].code]
            inputs = weights | self._inputs(dataset, "images", *["labels"] * recipe.conditional)
            outputs = {"samples": paths.samples(stage, sampler)}
            job = add(f"samples/{sampler}", code, outputs, inputs, settings | {"sampler": sampler})
            return Output(job, "samples")

        samplers = self.experiment.samplers(run) if stage == run else [PRIOR]
        samples = {sampler: samples_from(sampler) for sampler in samplers}
        for name, sampler in self.experiment.scorings(run):
            if sampler in samples:
                parent = train.folder / f"features/{name}/{sampler}"
                path, images = paths.features(name, stage, sampler), samples[sampler]
                features = self._features("features", parent, path, images, dataset, name, sampler)
                parent = train.folder / f"score/{name}/{sampler}"
                self._score("score", parent, paths.score(name, stage, sampler), features, dataset)
        if stage != run:
            return

        inputs = weights | both_sets | self._inputs(dataset, "labels", "test_labels")
        code = ["rsvae.evaluation.latents:write_latents"]
        add("latents", code, paths.latents(run), inputs, settings)
        code = ["rsvae.evaluation.neighbours:write_nearest"]
        mirrored = any(part.name == "flip" for part in recipe.augment + recipe.critic_augment)
        for sampler, images in samples.items():
            inputs = {"samples": images} | both_sets
            outputs = {"nearest": paths.nearest(run, sampler)}
            add(f"memorisation/{sampler}", code, outputs, inputs, {"mirrored": mirrored})

    def _real_features(self, dataset: str, extractor: str, kind: str) -> Job:
        """`kind` is "test", or "baseline" for the training images that are scored like samples."""
        name = f"{dataset}/test" if kind == "test" else self.experiment.real_baseline(dataset)
        rule, path = f"{kind}_features", self.paths.features(extractor, name)
        images = Output(self.data[dataset], "test_images" if kind == "test" else "images")
        parent = self.paths.store(f"{rule}/{extractor}/{dataset}")
        return self._features(rule, parent, path, images, dataset, extractor, PRIOR)

    def _features(
        self,
        rule: str,
        parent: Path,
        path: Path,
        images: Output,
        dataset: str,
        name: str,
        sampler: str,
    ) -> Job:
        weights = self._weights(name, dataset)
        code = ["rsvae.evaluation.extraction:write_features", EXTRACTORS[name].code]
        settings = {"extractor": name, "count": self.config.samples_of(dataset, name, sampler)}
        settings["precision"] = self.config.precision_of(dataset)
        inputs = {"images": images, "weights": weights}
        more = {"options": {"device": self.config.device}, "run": images.job.run}
        job = self._job(rule, parent, code, {"features": path}, inputs, settings, None, **more)
        if EXTRACTORS[name].pretrained:
            return self._add(job) if job.run else self._add_variant(job, lambda recorded: True)
        # A classifier that is trained again on a GPU has the same key, but other weights.
        return self._add_variant(
            job, lambda old: weights.job.is_finished() and old.inputs["weights"] == weights.sha256
        )

    def _score(self, rule: str, parent: Path, path: Path, features: Job, dataset: str) -> None:
        real = self._real(dataset, features.settings["extractor"], "test")
        code = ["rsvae.evaluation.scoring:write_scores", *(entry.code for entry in SCORES)]
        inputs = {"real": Output(real, "features"), "generated": Output(features, "features")}
        inputs |= self._inputs(dataset, "test_labels")
        self._add(self._job(rule, parent, code, {"score": path}, inputs, {}, run=features.run))
