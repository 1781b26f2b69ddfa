"""Moved to `rsvae.config.registry`."""

from rsvae.config.registry import AUTHOR_FILES, author_download

FILES, download = AUTHOR_FILES, author_download
