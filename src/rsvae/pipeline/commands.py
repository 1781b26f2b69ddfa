"""The commands that work on the workflow's folder, and `rsvae step`, which the rules call."""

import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import chdir, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from rsvae.util import files, snapshots
from rsvae.util.errors import InputError

if TYPE_CHECKING:
    from rsvae.config.paths import Paths
    from rsvae.config.schema import Config
    from rsvae.pipeline.jobs import Jobs

Results = Annotated[Path, Argument(help="results/, or one experiment's folder in it.")]

app = typer.Typer()
step = typer.Typer(help="The commands of the workflow's rules.")
app.add_typer(step, name="step", hidden=True)


@app.command()
def init(
    folder: Annotated[Path, Argument(help="A new or empty folder.")],
    template: Annotated[
        Literal["reproduction", "study"],
        Option(help="The original paper's experiment, or a plain paper about your own models."),
    ] = "reproduction",
) -> None:
    """Make a working copy of the workflow, with its config and the paper's sources."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty")
    is_study = template == "study"
    left_out = shutil.ignore_patterns(*(("paper", "presets") if is_study else ()))
    for name in ("template", "study_template") if is_study else ("template",):
        ignore = left_out if name == "template" else None
        source = snapshots.PACKAGE / name
        shutil.copytree(source, folder, False, ignore, shutil.copyfile, dirs_exist_ok=True)
    preset = "" if is_study else " --configfile workflow/presets/quick.yaml"
    print(f"In {folder}, try: snakemake --cores 2{preset}")


@app.command()
def check(
    config_file: Annotated[
        Path | None, Option("--config", help="YAML that chooses the models to try.")
    ] = None,
    device: Annotated[
        Literal["auto", "any", "cuda", "cpu"],
        Option(envvar="RSVAE_DEVICE", help="auto and any use CUDA when it is present."),
    ] = "auto",
) -> None:
    """Check that this machine's GPU and CPU results match, or say which torch build it needs."""
    from rsvae.pipeline.gpu_check import check_here

    check_here([config_file] if config_file else [], device)


@app.command()
def status(folder: Results = Path("results")) -> None:
    """Show how far each run of the workflow is."""
    from rsvae.pipeline.status import show

    for paths in _experiments(folder):
        if (jobs := next(_planned_jobs(paths), None)) is None:
            raise InputError(f"the config of {paths.root} is outdated: run snakemake --dry-run")
        show(jobs)


@app.command()
def keep(
    folder: Annotated[
        Path, Argument(help="results/, one experiment's folder in it, or one run's folder.")
    ] = Path("results"),
    unfinished: Annotated[
        bool | None,
        Option(
            "--unfinished/--finished",
            help="Which version to keep, if a finished run was later started with other code.",
        ),
    ] = None,
) -> None:
    """Accept the runs that the last plan announced, so that they are not trained again."""
    from rsvae.config import schema
    from rsvae.config.paths import CHECKPOINTS, RECORD, Paths
    from rsvae.pipeline.keep import keep, keep_run

    folder = Path(os.path.normpath(folder))
    is_run = (folder / RECORD).exists() or (folder / CHECKPOINTS).exists()
    root = Path(os.path.normpath(folder / "../../../..")) if is_run else folder
    if is_run and not Paths(root).experiment().exists():  # `rsvae train` wrote it.
        kept = [folder] if keep_run(folder, unfinished) else []
    else:
        planned = (paths for paths in _experiments(root) if paths.planned().exists())
        plans = {paths.root.absolute(): paths.planned().stat().st_mtime for paths in planned}
        if not plans:
            raise InputError("first run snakemake --dry-run with your usual options")
        within = os.path.abspath(folder) + os.sep  # noqa: PTH100
        for paths in _experiments(max(plans, key=plans.__getitem__)):
            plan = files.read_json(paths.planned())
            jobs = _jobs(schema.parse(plan["config"]), paths)
            chosen = (
                j for j in jobs.all if not j.run or str(j.folder.absolute()).startswith(within)
            )
            kept = keep(jobs, {job.folder.name for job in chosen} & {*plan["keys"]}, unfinished)
    for run in kept:
        print(f"Kept {run}")
    if not kept:
        print("Kept nothing: nothing that the last plan announced differs in its code alone.")


@app.command()
def clean(
    folder: Results = Path("results"),
    yes: Annotated[
        bool, Option("--yes", help="Delete all that is listed, without asking.")
    ] = False,
) -> None:
    """List the earlier versions and checkpoints that nothing uses, and ask to delete them."""
    from rich.filesize import decimal

    from rsvae.pipeline import clean

    for paths in _experiments(folder):
        if not Path("config.yaml").exists():  # Its versions could not be spared.
            raise InputError(f"{Path.cwd()} has no config.yaml: run this where snakemake runs")
        unused = clean.unused(paths, [*_planned_jobs(paths)])
        if not any(unused):
            print(f"{paths.root} holds nothing unused")
        for listing, question in (
            (unused.derived, "Delete these checkpoints and derived files"),
            (unused.runs, "Delete these TRAINED RUNS, of other settings, images or code"),
        ):
            sizes = clean.sizes(listing)
            for path, size in sizes.items():
                print(f"{decimal(size):>10}  {path}")
            if listing and (yes or typer.confirm(f"{question} ({decimal(sum(sizes.values()))})?")):
                clean.delete(listing)


@step.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(
    context: typer.Context,
    key: Annotated[str, Option()],
    log: Annotated[Path, Option()],
    settings: str = "{}",
) -> None:
    """Run the job with this key. Its files follow, each as --ROLE PATH."""
    from rsvae.pipeline import steps, versions

    began, plan = time.monotonic(), snapshots.resume()
    words = [
        word for argument in context.args for word in argument.split("=", argument[:2] == "--")
    ]
    options, values = words[::2], words[1::2]
    paths = {o[2:].replace("-", "_"): Path(v) for o, v in zip(options, values, strict=True) if v}
    steps.run(plan.jobs[key], paths, json.loads(settings))
    versions.put_in_use(plan.jobs[key], plan.experiment.paths)
    steps.write_usage(log.with_suffix(".tsv"), began)


@step.command()
def link() -> None:
    """Put the finished versions that the config asks for at their documented paths."""
    from rsvae.pipeline import versions

    plan = snapshots.resume()
    for job in plan.not_in_use:
        versions.put_in_use(job, plan.experiment.paths)


@step.command()
def report(out: Path) -> None:
    """Make a figure, a table, the page, the paper or experiment.json."""
    plan = snapshots.resume()
    chosen = next(one for one in plan.reports.values() if one.outputs["out"] == out)
    chosen.make(plan.experiment, plan.content)


@step.command("check")
def check_device() -> None:
    """Check the device with the experiment's models and feature networks."""
    from rsvae.pipeline.gpu_check import check

    plan = snapshots.resume()
    check(plan.experiment, plan.config.device)


@step.command()
def merge(presets: list[Path], base: Annotated[Path, Option()]) -> None:
    """Add the finished runs to the published results, which the presets describe."""
    from rsvae.config import schema
    from rsvae.config.experiment import Experiment
    from rsvae.config.paths import REFERENCE, Paths
    from rsvae.pipeline.merge import merge

    target = Experiment(schema.load_together(*presets, base=base), Paths(REFERENCE))
    merged, skipped = merge(snapshots.resume().experiment, target)
    for run, reason in skipped.items():
        print(f"Skipped {run}: {reason}")
    print(f"Merged into {REFERENCE}: {', '.join(map(str, merged)) or 'nothing'}")


@step.command()
def reference(target: str = "all") -> None:
    """Draw the published results again."""
    from rsvae.pipeline import reference

    reference.draw(reference.experiment(snapshots.resume().config), target)


@step.command()
def schema() -> None:
    """Print the config's JSON schema."""
    from rsvae.config.schema import json_schema

    print(json.dumps(json_schema(), indent=1))


def _experiments(folder: Path) -> Iterator["Paths"]:
    """Yield the experiments in a folder, each while working in the folder where snakemake runs."""
    from rsvae.config.paths import REFERENCE, Paths

    roots = [folder, *sorted(folder.iterdir())] if folder.is_dir() else []
    roots = [r for r in roots if Paths(r).experiment().exists() and r.name != REFERENCE.name]
    if not roots:
        raise InputError(f"no experiment has started in {folder}: run this where snakemake runs")
    for root in roots:
        # The path is not resolved, since results/ is often a link to a scratch disk.
        whole = Path(os.path.abspath(root))  # noqa: PTH100
        with chdir(whole.parents[1]):
            yield Paths(whole.relative_to(whole.parents[1]))


def _planned_jobs(paths: "Paths") -> Iterator["Jobs"]:
    """Yield the jobs of the config that last started, of the last plan, and of the config files."""
    from rsvae.config import schema
    from rsvae.config.experiment import Experiment

    started = Experiment.load(paths.experiment()).config
    plan: dict[str, Any] = files.read_json(paths.planned()) if paths.planned().exists() else {}
    planned = schema.parse(plan["config"]) if plan else started
    for config in (started.model_copy(update={"data_dirs": planned.data_dirs}), planned):
        with suppress(InputError):  # It may name a file that has been renamed since.
            yield _jobs(config, paths)
    for overrides in (
        list[Path](),
        [*filter(Path.exists, map(Path, plan.get("config_files", [])))],
    ):
        config = schema.load(*overrides, base=Path("config.yaml"))
        if config.experiment == started.experiment:
            yield _jobs(config, paths)


def _jobs(config: "Config", paths: "Paths") -> "Jobs":
    from rsvae.config.experiment import Experiment
    from rsvae.pipeline.jobs import Jobs

    return Jobs(Experiment(config, paths))
