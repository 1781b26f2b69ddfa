"""The one line that says what was read, and the same as facts for a summary."""

import sys
from typing import Any

import numpy as np

from rsvae.data.collection import Collection
from rsvae.data.wording import counted, printable, some_of


def announce(images: Collection) -> None:
    """Say on stderr what these images are."""
    _say(images, _facts(counted(len(images), "image"), [images])["line"])


def announce_split(train: Collection, test: Collection, copies: int) -> dict[str, Any]:
    """The same for a split, with how many test images are copies. Returns what it said."""
    facts = _facts(f"{len(train):,} training and {len(test):,} test images", [train, test])
    facts["test_copies"] = copies
    if copies:
        facts["line"] += f"; {counted(copies, 'test image')} also among the training images"
    _say(train, facts["line"])
    return facts


def _facts(how_many: str, parts: list[Collection]) -> dict[str, Any]:
    images = parts[0]
    labels = np.concatenate([part.member_labels() for part in parts])
    classes = [images.classes[label] for label in np.unique(labels[labels >= 0])]
    unlabelled = int((labels < 0).sum())
    channels, height, width = images.shape
    colour = "grey" if channels == 1 else "colour"
    clauses = [f"{how_many}, {width}×{height} {colour}", images.selection]
    if classes:
        clauses.append(f"{counted(len(classes), 'class', 'classes')} ({some_of(classes)})")
        if unlabelled:
            clauses.append(f"{counted(unlabelled, 'image')} without a class")
    else:
        clauses.append("no classes")
    if images.passed_over:
        clauses.append(f"passed over {some_of(images.passed_over)}")
    return {
        "line": printable("; ".join(clauses)),
        "split": printable(images.selection.removeprefix("split ")),
        "classes": list(map(printable, images.classes)),
        "unlabelled_images": unlabelled,
        "passed_over": list(map(printable, images.passed_over)),
    }


def _say(images: Collection, line: str) -> None:
    """The source's path is printed but not kept, since it holds on one machine only."""
    print(f"read {printable(images.name)}: {line}", file=sys.stderr)
