"""Scores that compare two sets of feature vectors, such as FID and KID."""

from rsvae.metrics.density_coverage import density_coverage
from rsvae.metrics.frechet import frechet_distance
from rsvae.metrics.kid import kernel_distance
from rsvae.metrics.precision_recall import precision_recall

__all__ = ["density_coverage", "frechet_distance", "kernel_distance", "precision_recall"]
