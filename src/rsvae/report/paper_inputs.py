"""Where each result that the paper names comes from. One that nothing makes is an error."""

from collections.abc import Callable, Mapping
from pathlib import Path

from rsvae.config import user_functions
from rsvae.config.experiment import Experiment
from rsvae.config.paths import Paths
from rsvae.report import catalogue, latex, manuscript
from rsvae.report.catalogue import Artifact
from rsvae.util.code_hashes import hash_code
from rsvae.util.errors import InputError

# Functions of `tables`. They describe the protocol, and are written as the paper is put together.
PROTOCOL_TABLES = ("data_table", "protocol_table", "rule_table")


def products(
    experiment: Experiment, sources: Path, offered: Mapping[str, Artifact]
) -> list[Artifact]:
    """Those of the catalogue that the paper is made from."""
    wanted = {*manuscript.read(sources).named}
    if experiment.config.reproduction:  # Its macros count the claims and place these figures.
        wanted |= {"claims.csv", *catalogue.for_other_datasets(experiment)}
    return [product for product in offered.values() if product.path.name in wanted]


def from_rules(experiment: Experiment, sources: Path) -> dict[Path, Path]:
    """The files that are left to the user's own rules, and the source that names each."""
    known = {*catalogue.ARTIFACTS, *catalogue.for_other_datasets(experiment)}
    known |= {f"{name}.tex" for name in PROTOCOL_TABLES}
    return {
        experiment.paths.product(file): chapter
        for file, chapter in manuscript.read(sources).named.items()
        if file not in known
        and not catalogue.has_script(file)
        and not _is_among_sources(file, sources)
    }


def check(experiment: Experiment, sources: Path, has_rule: Callable[[Path], bool]) -> None:
    """A file that is left from an earlier script or rule does not count."""
    latex.check_printable(experiment)
    named, optional = manuscript.read(sources)
    made = {
        product.path.name: product for product in catalogue.catalogue(experiment, sources).values()
    }
    # The reproduction's paper names every figure of the original, and suits any subset of its runs.
    required = {} if experiment.config.reproduction else catalogue.ARTIFACTS
    for file, chapter in named.items():
        name, script = Path(file).stem, catalogue.script_of(file)
        if file in made and made[file].script:
            user_functions.check(f"{script}:make", arguments=1)
            hash_code(f"{script}:make")  # It refuses a broken file among the script's imports.
        elif script.is_file() and (file in made or file in catalogue.ARTIFACTS):
            raise InputError(f"{script} has the name of one of rsvae's own results: rename it")
        elif file in required and file not in {*made, *optional}:
            requirement = required[file].requirement_in(experiment)
            raise InputError(f"{chapter} names {name}, which needs {requirement}")
    for path, chapter in from_rules(experiment, sources).items():
        if not has_rule(path):
            ways = f"a rule whose output is {path}"
            if catalogue.is_scriptable(path.name):
                ways = f"{catalogue.script_of(path.name)}, or {ways}"
            raise InputError(f"{chapter} names {path.stem}, which nothing makes: write {ways}")


def _is_among_sources(file: str, sources: Path) -> bool:
    """As a drawing is, or a table that was typed."""
    path = Paths(sources).product(file)
    suffixes = (".pdf", ".png", ".jpg", ".jpeg") if path.suffix == ".pdf" else (path.suffix,)
    # LaTeX takes the name as it is typed, too.
    return any(map(Path.is_file, [path.with_suffix(""), *map(path.with_suffix, suffixes)]))
