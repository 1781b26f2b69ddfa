"""Images from a dataset's name, a folder, an archive or an array."""

from rsvae.data.sources import load_images, load_labels, open_images

__all__ = ["load_images", "load_labels", "open_images"]
