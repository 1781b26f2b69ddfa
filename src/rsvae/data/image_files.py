"""Many image files as one set, with one size, one number of channels and one white."""

import itertools

import numpy as np
from PIL import Image

from rsvae.data import pictures, small_jpegs
from rsvae.data.collection import Indices, Reading, Size, require_room
from rsvae.data.levels import BYTES, Levels
from rsvae.data.pictures import Picture
from rsvae.util.errors import InputError
from rsvae.util.pixels import Pixels
from rsvae.util.progress import progress
from rsvae.util.sizes import Shape

# Up to this many bytes of pixels are kept from the survey, so that their files are opened once.
MAX_KEPT = 2**29


class ImageFiles:
    """Surveys the files when it is made. The members are their pictures, in order."""

    def __init__(self, root: str, name: str, paths: list[str], reading: Reading) -> None:
        self.root, self.name, self.paths, self.reading = root, name, paths, reading
        self.levels = Levels(name, reading.white)
        self.shape: Shape = (0, 0, 0)
        self.frames: list[tuple[int, int]] = []
        """The number of each member's file, and of its frame in that file."""
        self.with_other_frames: list[str] = []
        self._kept: dict[int, Pixels] = {}
        self._room = MAX_KEPT if reading.to_load else 0
        with progress(f"reading {name}", len(paths), transient=True) as report:
            for number in range(len(paths)):
                self._survey(number)
                if number % 64 == 0:
                    report(number + 1, "")
        self.levels.refuse_if_dark()

    def read(self, members: Indices) -> Pixels:
        pixels = np.empty((len(members), *self.shape), np.uint8)
        unread = []
        for row, member in enumerate(members.tolist()):
            if member in self._kept:
                pixels[row] = self._kept[member]
            else:
                unread.append((*self.frames[member], row))
        size = self.shape[1:]
        for number, wanted in itertools.groupby(sorted(unread), lambda place: place[0]):
            path, shown = self._locate(number)
            if jpeg := self._small_jpeg(path):
                pixels[[row for _, _, row in wanted]] = pictures.fitted(jpeg, self.shape[0], size)
                continue
            with pictures.opened(path, shown) as file:
                for _, frame, row in wanted:
                    picture = file.picture(frame)
                    pixels[row] = picture.pixels(size, self.levels.white(picture.depth))
        return pixels

    def _survey(self, number: int) -> None:
        path, shown = self._locate(number)
        if self._room > 0 and (jpeg := self._small_jpeg(path)):
            channels = len(jpeg.mode)
            self._add(number, 0, channels, self.reading.size or jpeg.size[::-1])
            self._keep(pictures.fitted(jpeg, channels, self.shape[1:]))
            return
        with pictures.opened(path, shown) as file:
            frames = file.frames()
            if file.has_other_frames(frames):
                self.with_other_frames.append(self.paths[number])
            for frame in frames:
                picture = file.picture(frame)
                self._add(number, frame, picture.channels, self.reading.size or picture.size())
                self._look_at(picture)

    def _add(self, number: int, frame: int, channels: int, size: Size) -> None:
        if self.frames and size != self.shape[1:]:
            first, (_, height, width) = self._locate(0)[1], self.shape
            other = self._locate(number)[1] + (f", page {frame + 1}," if frame else "")
            raise InputError(
                f"{first} is {width}×{height} but {other} is {size[1]}×{size[0]}: "
                "set `size` (--size) to resize and crop them"
            )
        self.frames.append((number, frame))
        if channels > self.shape[0]:
            self.shape = (channels, *size)
            if self.reading.to_load:
                require_room(self.name, len(self.paths), self.shape)

    def _look_at(self, picture: Picture) -> None:
        levels, depth = self.levels, picture.depth
        if levels.in_doubt(depth):
            levels.see(depth, picture.values())
        if self._room > 0 and not levels.in_doubt(depth):
            self._keep(picture.pixels(self.shape[1:], levels.white(depth)))

    def _keep(self, pixels: Pixels) -> None:
        self._kept[len(self.frames) - 1] = pixels
        self._room -= pixels.nbytes

    def _small_jpeg(self, path: str) -> Image.Image | None:
        """The short cut scales no pixels, so it serves only once white is known to be 255."""
        if self.levels.in_doubt(BYTES) or self.levels.white(BYTES) != 255:
            return None
        return small_jpegs.decode(path)

    def _locate(self, number: int) -> tuple[str, str]:
        """A file's path, and its name in messages. pathlib is too slow for so many."""
        return f"{self.root}/{self.paths[number]}", f"{self.name}/{self.paths[number]}"
