"""Which source files a result depends on, since Snakemake does not follow imports."""

from pathlib import Path

from rsvae.settings import Settings

PACKAGE = Path(__file__).parent
TEMPLATE = PACKAGE / "template"


def code(*patterns: str) -> list[Path]:
    """The package's files that match the patterns."""
    files = []
    for pattern in patterns:
        if not (matches := sorted(PACKAGE.glob(pattern))):
            raise FileNotFoundError(f"no source file matches {pattern}")
        files += matches
    return files


LOOP = code("training/loop.py", "training/step.py", "training/trace.py")
MODEL = code("models/model.py", "models/networks.py")
_TRACED = [path for path in code("distances/*.py") if path.stem not in ("__init__", "mmd")]


def training_code(settings: Settings) -> list[Path]:
    """The loop, the networks, the traced distances, and this run's own objective."""
    own = ["models/objective.py", f"models/{settings.objective}.py"]
    if settings.encoder != "none":
        own.append("models/costs.py")
    if settings.has_critic:
        own.append("models/critics.py")
    if settings.penalty.name == "mmd":
        own.append("distances/mmd.py")
    users = sorted({file for file, _ in settings.user_functions})
    return [*LOOP, *MODEL, *_TRACED, *(PACKAGE / name for name in own), *users]
