"""Reads images and labels from a built-in dataset, a folder, an archive, shards or an array."""

from rsvae.data.sources import load_images, load_labels, open_images

__all__ = ["load_images", "load_labels", "open_images"]
