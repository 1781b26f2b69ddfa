"""What `rsvae init` copies."""

import shutil
from pathlib import Path
from typing import NamedTuple

from rsvae.config.schema import TEMPLATE
from rsvae.util.code_hashes import PACKAGE
from rsvae.util.errors import InputError


class Template(NamedTuple):
    first_command: str
    own_files: Path | None = None
    left_out: tuple[str, ...] = ()
    """Of the reproduction's files, by name."""


TEMPLATES = {
    "reproduction": Template("snakemake --cores 2 --configfile workflow/presets/quick.yaml"),
    "study": Template("snakemake --cores 2", PACKAGE / "study_template", ("paper", "presets")),
}


def copy(name: str, folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty")
    template = TEMPLATES[name]
    ignored = shutil.ignore_patterns(*template.left_out)
    shutil.copytree(TEMPLATE, folder, False, ignored, shutil.copyfile, dirs_exist_ok=True)
    if template.own_files:
        shutil.copytree(
            template.own_files, folder, copy_function=shutil.copyfile, dirs_exist_ok=True
        )
