"""Find what makes each result that the paper names, and refuse a paper that cannot be built."""

from collections.abc import Callable, Mapping
from pathlib import Path

from rsvae.config import user_functions
from rsvae.config.experiment import Experiment
from rsvae.config.paths import Paths
from rsvae.report import catalogue, latex, manuscript
from rsvae.report.catalogue import Artifact
from rsvae.report.reproduction.entries import for_other_datasets
from rsvae.util.code_hashes import hash_code
from rsvae.util.errors import InputError

# These tables have no job of their own: `paper` writes them as it gathers the sources.
PROTOCOL_TABLES = ("data_table.tex", "protocol_table.tex", "facts_table.tex", "rule_table.tex")


def products(
    experiment: Experiment, sources: Path, offered: Mapping[str, Artifact]
) -> list[Artifact]:
    """Return the artifacts of the catalogue `offered` that the paper in `sources` uses."""
    wanted = {*manuscript.read(sources).named}
    if experiment.config.reproduction:  # Its macros count the claims and place these figures.
        wanted |= {"claims.csv", *for_other_datasets(experiment)}
    return [artifact for artifact in offered.values() if artifact.path.name in wanted]


def from_rules(experiment: Experiment, sources: Path) -> dict[Path, Path]:
    """Return the files that the user's own rules must make, and the source that names each."""
    built_in = {*catalogue.ARTIFACTS, *for_other_datasets(experiment), *PROTOCOL_TABLES}
    return {
        experiment.paths.product(file): source
        for file, source in manuscript.read(sources).named.items()
        if file not in built_in
        and not catalogue.has_script(file)
        and not manuscript.is_present(Paths(sources).product(file))
    }


def check(experiment: Experiment, sources: Path, has_rule: Callable[[Path], bool]) -> None:
    """Raise InputError, before any job runs, if the paper has text or results that cannot be made.

    Args:
        experiment: Its title, authors and labels must be printable.
        sources: The folder of paper.tex.
        has_rule: Tells whether a Snakemake rule makes a file. A leftover file does not count.
    """
    latex.check_printable(experiment)
    named, optional = manuscript.read(sources)
    made = {one.path.name: one for one in catalogue.catalogue(experiment, sources).values()}
    # The reproduction's paper names every figure of the original, and leaves out the missing ones.
    required = {} if experiment.config.reproduction else catalogue.ARTIFACTS
    for file, source in named.items():
        name, script = Path(file).stem, catalogue.script_of(file)
        if file in made and made[file].script:
            user_functions.check(f"{script}:make", arguments=1)
            hash_code(f"{script}:make")  # Raises if the script imports a file that does not parse.
        elif script.is_file() and (file in made or file in catalogue.ARTIFACTS):
            raise InputError(f"{script} has the name of one of rsvae's own results: rename it")
        elif file in required and file not in {*made, *optional}:
            requirement = required[file].requirement_in(experiment)
            raise InputError(f"{source} names {name}, which needs {requirement}")
    for path, source in from_rules(experiment, sources).items():
        if not has_rule(path):
            ways = f"a rule whose output is {path}"
            if catalogue.is_scriptable(path.name):
                ways = f"{catalogue.script_of(path.name)}, or {ways}"
            raise InputError(f"{source} names {path.stem}, which nothing makes: write {ways}")
