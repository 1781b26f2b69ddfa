"""`rsvae score`: generated sets against one reference. Each is images, or their moments."""

import hashlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rsvae.config.registry import EXTRACTORS, metric_name
from rsvae.data.collection import Collection
from rsvae.evaluation import moments
from rsvae.evaluation.extraction import Extractor
from rsvae.evaluation.moments import Moments
from rsvae.evaluation.scoring import scores
from rsvae.evaluation.sets import Features
from rsvae.evaluation.weights import locate
from rsvae.metrics import frechet_distance
from rsvae.util.code_hashes import hash_code
from rsvae.util.downloads import cache_dir
from rsvae.util.errors import InputError
from rsvae.util.fingerprints import short_hash

MIN_IMAGES = 4
# Papers compute FID on 10,000 or 50,000 images.
PUBLISHED_IMAGES = 10_000
INCEPTION_FEATURES = 2048


@dataclass
class Network:
    """Loaded on first use, so that two files of moments need no weights."""

    name: str
    weights: str | None
    data_dirs: list[Path]
    device: torch.device
    precision: str

    @cached_property
    def extractor(self) -> Extractor:
        weights = locate(self.name, self.weights, self.data_dirs)
        return Extractor(self.name, weights, self.device, self.precision)

    def features(self, images: Collection) -> Features:
        return self.extractor(images.batches(), len(images), images.name)

    def kept_features(self, images: Collection) -> Features:
        """From the cache, if these pixels have met this network and this code before."""
        pixels = hashlib.sha256()
        for batch in images.batches():
            pixels.update(batch.tobytes())
        code = hash_code(Extractor.__module__, EXTRACTORS[self.name].code)
        made_from = [
            pixels.hexdigest(),
            images.shape,
            self.extractor.origin,
            self.device.type,
            code,
        ]
        path = cache_dir() / "features" / f"{short_hash(made_from)}.safetensors"
        if path.exists():
            print(f"features of {images.name}: kept in {path}", file=sys.stderr)
            return Features.load(path)
        features = self.features(images)
        features.save(path)
        return features


def compare(
    sets: Sequence[Collection | Moments], network: Network, stats: Path | None, *, cache: bool
) -> list[dict[str, Any]]:
    """A record for each set after the first, which is the real one. Its moments go to `stats`."""
    _check(sets, network, stats)
    real, *generated = sets
    if isinstance(real, Moments):
        reference: Features | Tensor = real.points()
    else:
        reference = network.kept_features(real) if cache else network.features(real)
        if stats:
            Moments.of(real.name, reference.values, _notes(real, network)).save(stats)
    return [_record(real, reference, one, network) for one in generated]


def _record(
    real: Collection | Moments,
    reference: Features | Tensor,
    generated: Collection | Moments,
    network: Network,
) -> dict[str, Any]:
    other = generated.points() if isinstance(generated, Moments) else network.features(generated)
    if isinstance(reference, Features) and isinstance(other, Features):
        values = scores(reference, other)
    else:  # The other scores need each image's features.
        points = (one.values if isinstance(one, Features) else one for one in (reference, other))
        values = {metric_name(network.name, "fd"): frechet_distance(*points)}
    notes = [_notes(one, network) for one in (real, generated)]
    counts = [one.get("images") for one in notes]
    record = values | {
        "real_images": counts[0],
        "generated_images": counts[1],
        "features": notes[0].get("features") or notes[1].get("features"),
        "generated": generated.name,
    }
    fewest = min(filter(None, counts), default=PUBLISHED_IMAGES)
    if network.name == "inception" and fewest < PUBLISHED_IMAGES:
        record["warning"] = (
            f"FID is biased upward on {fewest:,} images, and cannot be compared with published "
            f"values, which use {PUBLISHED_IMAGES:,} or more. KID has no such bias"
        )
        print(f"warning: {generated.name}: {record['warning']}", file=sys.stderr)
    return record


def _notes(one: Collection | Moments, network: Network) -> dict[str, Any]:
    if isinstance(one, Moments):
        return one.notes
    return {"images": len(one), "size": _size(one), "features": network.extractor.origin}


def _size(one: Collection | Moments) -> str | None:
    return one.notes.get("size") if isinstance(one, Moments) else f"{one.shape[2]}×{one.shape[1]}"


def _check(sets: Sequence[Collection | Moments], network: Network, stats: Path | None) -> None:
    """All that can be refused before any features are computed."""
    if stats and isinstance(sets[0], Moments):
        raise InputError(f"--save-stats needs images, and {sets[0].name} is such a file already")
    if stats and stats.suffix != ".npz":
        raise InputError(f"{stats} must end in .npz")
    if stats and stats.exists() and not moments.read(str(stats)):
        raise InputError(f"{stats} holds something other than mu and sigma, which would be lost")
    for one in sets:
        if isinstance(one, Collection) and len(one) < MIN_IMAGES:
            raise InputError(
                f"{one.name} has {len(one)} of the {MIN_IMAGES} images that a score needs"
            )
    if len(sizes := dict.fromkeys(filter(None, map(_size, sets)))) > 1:
        listed = " and ".join(sizes)
        raise InputError(f"the sets are {listed}, which alone would part their scores: set --size")
    origins = {one.name: _notes(one, network).get("features") for one in sets}
    known = {name: origin for name, origin in origins.items() if origin}
    for name, origin in known.items():
        if origin["network"] != network.name:
            raise InputError(f"{name} is of other features: pass --features {origin['network']}")
        if origin != known[first := next(iter(known))]:
            raise InputError(f"{first} and {name} differ in the network's weights or precision")
    for file in (one for one in sets if isinstance(one, Moments)):
        if network.name == "inception" and len(file.mu) != INCEPTION_FEATURES:
            raise InputError(
                f"{file.name} has {len(file.mu)} of FID's {INCEPTION_FEATURES} features"
            )
