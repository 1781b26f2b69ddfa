"""Which files are images."""

from functools import cache

from PIL import Image

# Pillow knows these, but they are data, video or drawings, which other programs must render.
NOT_PICTURES = ("BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF")
# Pictures that Pillow reads only with a plugin: an error is better than a missing image.
OTHER_PICTURES = {
    *(".avif", ".heic", ".heif", ".hif", ".jxl", ".jxr", ".exr", ".hdr", ".pam", ".xcf"),
    *(".dcm", ".dicom", ".nii", ".nrrd", ".mha", ".czi", ".lif", ".lsm", ".nd2", ".ndpi", ".svs"),
    *(".arw", ".cr2", ".cr3", ".crw", ".dng", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2"),
}


@cache
def readable_formats() -> tuple[str, ...]:
    """Pillow's names for them. It tries them in turn, so the common ones come first."""
    Image.init()
    formats = [name for name in Image.ID if name not in NOT_PICTURES]
    return tuple(sorted(formats, key=lambda name: name not in ("JPEG", "PNG")))


@cache
def readable_suffixes() -> frozenset[str]:
    formats = {*readable_formats(), "MPO"}  # The reader of JPEG opens MPO.
    suffixes = Image.registered_extensions()
    return frozenset(suffix for suffix, name in suffixes.items() if name in formats)
