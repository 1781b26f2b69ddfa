"""A short cut for small JPEG files, whose header takes Pillow as long as their pixels do.

The files of one dataset mostly share their header to the byte, so it is parsed once for them all.
"""

import io
import os
from functools import lru_cache

from PIL import Image

from rsvae.data.pictures import DAMAGE, Tag

MAX_BYTES = 2**15
START_OF_SCAN = b"\xff\xda"


def decode(path: str) -> Image.Image | None:
    """None unless it is a whole, small, upright JPEG: the usual reader takes all the rest."""
    if not path.lower().endswith((".jpg", ".jpeg")):
        return None
    try:
        content = _start_of(path)
        # The last scan, as an earlier one may be a thumbnail's. Pixel data never has the marker.
        scan = content.rfind(START_OF_SCAN)
        if len(content) == MAX_BYTES or scan < 0:
            return None
        header_end = scan + 2 + int.from_bytes(content[scan + 2 : scan + 4])
        if plain := _mode_and_size(content[:header_end]):
            mode, size = plain
            return Image.frombytes(mode, size, content, "jpeg", mode, "")
    except DAMAGE:
        pass  # The usual reader names the fault.
    return None


def _start_of(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, MAX_BYTES)
    finally:
        os.close(descriptor)


@lru_cache(maxsize=64)
def _mode_and_size(header: bytes) -> tuple[str, tuple[int, int]] | None:
    image = Image.open(io.BytesIO(header), formats=["JPEG"])
    upright = image.getexif().get(Tag.Orientation, 1) == 1
    if image.format == "JPEG" and image.mode in ("L", "RGB") and upright:
        return image.mode, image.size
    return None
