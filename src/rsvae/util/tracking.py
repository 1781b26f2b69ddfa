"""Records the modules that the user's code imports and the files that it opens, as it runs."""

import os
import sys
import sysconfig
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from traceback import walk_stack
from types import CodeType
from typing import Any

from rsvae.util import code_hashes, loading, snapshots

# Files in these folders belong to the system, to Python or to rsvae, and not to the user.
SYSTEM_FOLDERS = ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share", "/System", "/Library")
LIBRARY_FOLDERS = (Path(sysconfig.get_path("stdlib")), snapshots.PACKAGE)
# So do installed packages, torch.compile's cache, and hidden folders such as ~/.cache.
FOLDER_PREFIXES = ("site-packages", "dist-packages", "torchinductor_", ".")


class Tracker:
    def __init__(self, ignored: Collection[str | Path], must_be_unchanged: bool) -> None:
        self.hashes: dict[str, str] = {}
        self.ignored = {os.path.abspath(Path(path).expanduser()) for path in ignored}  # noqa: PTH100
        self.must_be_unchanged = must_be_unchanged
        self.is_paused = False

    def record(self, path: str, *, written: bool = False) -> None:
        whole = os.path.abspath(path)  # noqa: PTH100
        # A relative name stays valid when the project is moved.
        name = os.path.relpath(path) if Path(path).absolute().is_relative_to(Path.cwd()) else whole
        if written:  # A log or a cache is an output of the code, and not an input.
            self.ignored.add(whole)
            self.hashes.pop(name, None)
        elif whole not in self.ignored and Path(path).is_file():
            if self.must_be_unchanged and not name.endswith(".py"):
                snapshots.require_unchanged(Path(path))
            if name not in self.hashes:
                self.hashes[name] = code_hashes.hash_file(name) or ""


_trackers: list[Tracker] = []


@contextmanager
def tracked(
    ignored: Collection[str | Path] = (), *, must_be_unchanged: bool = True
) -> Iterator[dict[str, str]]:
    """Yield a dict that fills with the hash of each file that the user's code uses, by its name.

    With `must_be_unchanged`, opening a file that is newer than the workflow's snapshot is an error.
    """
    tracker, modules = Tracker(ignored, must_be_unchanged), []
    get_code = SourceFileLoader.get_code

    def get_planned_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if not _is_used_by_user(loader.path):
            return get_code(loader, name)
        loading.user_files.add(loader.path)
        modules.append(name)
        _on_event("open", (loader.path, "r", os.O_RDONLY))
        return loader.source_to_code(snapshots.read_source(Path(loader.path)), loader.path)

    _install_hook()
    _trackers.append(tracker)
    SourceFileLoader.get_code = get_planned_code  # type: ignore[assignment, method-assign]
    try:
        yield tracker.hashes
    finally:
        SourceFileLoader.get_code = get_code  # type: ignore[method-assign]
        _trackers.remove(tracker)
        for name in modules:  # The next run in this process must import them, and so see them.
            sys.modules.pop(name, None)


@cache
def _install_hook() -> None:
    """Python cannot remove an audit hook, so one hook serves every tracker."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _trackers or isinstance(arguments[0], int):
        return
    tracker, path = _trackers[-1], os.fsdecode(arguments[0])
    if not tracker.is_paused and _is_used_by_user(path):
        tracker.is_paused = True  # Hashing the file opens it too.
        try:
            tracker.record(path, written=arguments[2] & os.O_ACCMODE != os.O_RDONLY)
        finally:
            tracker.is_paused = False


def _is_used_by_user(path: str) -> bool:
    """Return whether the file is the user's own, and the user's code is on the call stack."""
    if not loading.user_files:
        return False
    whole = Path(os.path.abspath(path))  # noqa: PTH100
    folders = Path(os.path.relpath(whole)).parent.parts
    if (
        any(name.startswith(FOLDER_PREFIXES) and name != ".." for name in folders)
        or any(whole.is_relative_to(folder) for folder in LIBRARY_FOLDERS)
        or (".." in folders and any(map(whole.is_relative_to, SYSTEM_FOLDERS)))
    ):
        return False
    stack = walk_stack(sys._getframe())
    return any(frame.f_code.co_filename in loading.user_files for frame, _ in stack)
