"""`rsvae score`: compares generated sets with a real set. A set is images or FID statistics."""

import hashlib
import json
import math
import sys
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor

from rsvae.config.registry import EXTRACTORS, metric_name
from rsvae.data.collection import Collection
from rsvae.evaluation.extraction import Extractor, Features, tf32_marker
from rsvae.evaluation.scoring import scores
from rsvae.evaluation.weights import joint_origin, locate, same_origin
from rsvae.metrics import frechet_distance
from rsvae.util import files
from rsvae.util.code_hashes import hash_code
from rsvae.util.downloads import cache_dir
from rsvae.util.errors import InputError

MIN_IMAGES = 4
# Papers compute FID on 10,000 or 50,000 images.
PUBLISHED_IMAGES = 10_000
FID_DIM = 2048


class Statistics(NamedTuple):
    """The mean and covariance of a set's features, from an .npz in pytorch-fid's format."""

    name: str
    mu: Tensor
    sigma: Tensor
    metadata: dict[str, Any]
    """`images`, `size` and `features`, if rsvae wrote the file."""

    def points(self) -> Tensor:
        """Returns points with exactly this mean and covariance, and so with the same FID."""
        variances, directions = torch.linalg.eigh(self.sigma)
        if variances[0] < -1e-4 * variances[-1].abs():
            raise InputError(f"{self.name}: sigma is not a covariance (negative eigenvalue)")
        steps: Tensor = (directions * variances.clamp(min=0).sqrt()).T
        return self.mu + torch.cat([steps, -steps]) * math.sqrt(len(steps) - 0.5)


def read_statistics(source: str) -> Statistics | None:
    """Reads an .npz that has `mu` and `sigma`. Returns None for any other source."""
    path = Path(source).expanduser()
    if path.suffix.lower() != ".npz" or not zipfile.is_zipfile(path):
        return None
    try:
        with np.load(path) as arrays:
            if not {"mu", "sigma"} <= {*arrays}:
                return None
            mu, sigma = (torch.tensor(arrays[name].astype(float)) for name in ("mu", "sigma"))
            metadata = dict(json.loads(str(arrays.get("rsvae", "{}"))))
    except (ValueError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{source} is damaged, or does not hold numbers: {error}") from None
    if mu.ndim != 1 or not len(mu) or sigma.shape != (len(mu), len(mu)):
        shapes = f"{tuple(mu.shape)} and {tuple(sigma.shape)}"
        raise InputError(f"{source}: mu and sigma must have shapes (d,) and (d, d), not {shapes}")
    if not (mu.isfinite().all() and sigma.isfinite().all()):
        raise InputError(f"{source} holds NaN or infinite values")
    return Statistics(source, mu, sigma, metadata)


def _save_statistics(features: Tensor, metadata: dict[str, Any], path: Path) -> None:
    """Writes pytorch-fid's file, with our metadata in an array that pytorch-fid ignores."""
    mu, sigma = features.double().mean(0).numpy(), features.double().T.cov().numpy()
    with files.replacing(path) as partial:
        np.savez(partial, mu=mu, sigma=sigma, rsvae=json.dumps(metadata))


@dataclass
class Network:
    """A feature network that loads on first use, so that two statistics files need no weights."""

    name: str
    weights: str | None
    data_dirs: list[Path]
    device: torch.device
    precision: str | None
    """None means tf32 on a GPU where `rsvae check` has passed, and float32 elsewhere."""
    compiled: bool = False

    @cached_property
    def extractor(self) -> Extractor:
        weights = locate(self.name, self.weights, self.data_dirs)
        gpu_name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else ""
        default = "tf32" if tf32_marker(self.name, gpu_name).exists() else "float32"
        return Extractor(self.name, weights, self.device, self.precision or default, self.compiled)

    def features(self, images: Collection) -> Features:
        return self.extractor(images.batches(), len(images), images.name)

    def cached_features(self, images: Collection) -> Features:
        """Returns the features through a cache that is keyed by the pixels, network and code."""
        code = hash_code(Extractor.__module__, EXTRACTORS[self.name].code)
        settings = [images.shape, self.extractor.origin, self.device.type, self.compiled, code]
        key = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
        for batch in images.batches():
            key.update(batch.tobytes())
        path = cache_dir() / "features" / f"{key.hexdigest()[:16]}.safetensors"
        try:
            features = Features.load(path)
            print(f"features of {images.name}: read from {path}", file=sys.stderr)
        except (OSError, SafetensorError):  # The file is missing or damaged.
            features = self.features(images)
            try:
                features.save(path)
            except OSError as error:
                print(f"warning: could not cache the features: {error}", file=sys.stderr)
        return features


ScoredSet = Collection | Statistics


def compare(
    sets: Sequence[ScoredSet], network: Network, stats: Path | None, *, cache: bool
) -> list[dict[str, Any]]:
    """Scores each set against the first, the real one, whose statistics are saved to `stats`."""
    if stats:
        _check_stats_path(stats, sets)
    _check_sets(sets, network)
    real, *generated = sets
    if isinstance(real, Statistics):
        reference: Features | Tensor = real.points()
    else:
        reference = network.cached_features(real) if cache else network.features(real)
        if stats:
            _save_statistics(reference.values, _metadata(real, network), stats)
    return [_score(real, reference, each, network) for each in generated]


def _score(
    real: ScoredSet, reference: Features | Tensor, generated: ScoredSet, network: Network
) -> dict[str, Any]:
    other = generated.points() if isinstance(generated, Statistics) else network.features(generated)
    if isinstance(reference, Features) and isinstance(other, Features):
        values = scores(reference, other)
    else:  # Statistics give only FID. The other scores need each image's features.
        points = (x.values if isinstance(x, Features) else x for x in (reference, other))
        values = {metric_name(network.name, "fd"): frechet_distance(*points)}
    first, second = _metadata(real, network), _metadata(generated, network)
    record = values | {
        "real_images": first.get("images"),
        "generated_images": second.get("images"),
        "features": joint_origin(first.get("features", {}), second.get("features", {})) or None,
        "generated": generated.name,
    }
    fewest = min(each.get("images", PUBLISHED_IMAGES) for each in (first, second))
    if network.name == "inception" and fewest < PUBLISHED_IMAGES:
        record["warning"] = (
            f"FID is biased upward on {fewest:,} images, and cannot be compared with published "
            f"values, which use {PUBLISHED_IMAGES:,} or more. KID has no such bias"
        )
        print(f"warning: {generated.name}: {record['warning']}", file=sys.stderr)
    return record


def _metadata(scored: ScoredSet, network: Network) -> dict[str, Any]:
    if isinstance(scored, Statistics):
        return scored.metadata
    return {"images": len(scored), "size": _size(scored), "features": network.extractor.origin}


def _size(scored: ScoredSet) -> str | None:
    if isinstance(scored, Statistics):
        return scored.metadata.get("size")
    return f"{scored.shape[2]}×{scored.shape[1]}"


def _check_stats_path(path: Path, sets: Sequence[ScoredSet]) -> None:
    """Refuses a --save-stats that would replace anything but earlier statistics."""
    if isinstance(sets[0], Statistics):
        raise InputError(f"--save-stats needs images, and {sets[0].name} holds statistics already")
    if path.suffix != ".npz":
        raise InputError(f"{path} must end in .npz")
    if not path.exists():
        return
    if any(isinstance(x, Statistics) and path.samefile(Path(x.name).expanduser()) for x in sets):
        raise InputError(f"{path} is a set to score, and would be lost: name a new file")
    if read_statistics(str(path)):
        with np.load(path) as arrays:
            if {*arrays} <= {"mu", "sigma", "rsvae"}:
                return
    raise InputError(
        f"{path} holds other data than mu and sigma, which would be lost: use a new file"
    )


def _check_sets(sets: Sequence[ScoredSet], network: Network) -> None:
    """Refuses sets that cannot be compared, before any features are computed."""
    for x in sets:
        if isinstance(x, Collection) and len(x) < MIN_IMAGES:
            raise InputError(f"{x.name} has {len(x)} of the {MIN_IMAGES} images that a score needs")
    if len(sizes := dict.fromkeys(filter(None, map(_size, sets)))) > 1:
        listed = " and ".join(sizes)
        raise InputError(f"the sets are {listed}, and the size affects the scores: set --size")
    origins = [(x.name, origin) for x in sets if (origin := _metadata(x, network).get("features"))]
    for name, origin in origins:
        if origin["network"] != network.name:
            raise InputError(f"{name} is from another network: pass --features {origin['network']}")
        first_name, first_origin = origins[0]
        if not same_origin(origin, first_origin):
            raise InputError(f"{first_name} and {name} differ in the weights or the precision")
    for x in sets:
        if isinstance(x, Statistics) and network.name == "inception" and len(x.mu) != FID_DIM:
            raise InputError(f"{x.name} has {len(x.mu)} of FID's {FID_DIM} features")
