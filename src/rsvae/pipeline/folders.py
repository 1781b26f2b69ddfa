"""The experiments that the commands `status`, `keep` and `clean` work on."""

import os
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from rsvae.config.experiment import Experiment
from rsvae.config.paths import REFERENCE, Paths
from rsvae.util.errors import InputError


def experiments(folder: Path) -> Iterator[list[Experiment]]:
    """For each: the config that last started, then the last that was planned, as by a dry run.

    A config's paths are relative to where snakemake runs, so each is yielded from that folder.
    """
    roots = [folder, *sorted(folder.iterdir())] if folder.is_dir() else []
    roots = [r for r in roots if Paths(r).experiment().exists() and r.name != REFERENCE.name]
    if not roots:
        raise InputError(f"no experiment has started in {folder}: run this where snakemake runs")
    for root in roots:
        # Not resolved, since results/ is often a link to a scratch disk.
        whole = Path(os.path.abspath(root))  # noqa: PTH100
        with chdir(whole.parents[1]):
            paths = Paths(whole.relative_to(whole.parents[1]))
            described = filter(Path.exists, (paths.experiment(), paths.planned()))
            yield [Experiment(Experiment.load(path).config, paths) for path in described]
