"""A step is one job of the workflow. The ledger says which steps are done, from the files alone."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from rsvae.config.paths import Paths
from rsvae.pipeline import store
from rsvae.pipeline.store import Version
from rsvae.util import files
from rsvae.util.code_hashes import hash_code
from rsvae.util.fingerprints import Contents, Fingerprint, flat
from rsvae.util.loading import load


@dataclass(frozen=True, eq=False)
class Step:
    """Calls `function` with its inputs, outputs, settings and machine's options as keywords."""

    function: str
    store: Path
    outputs: dict[str, Path]
    inputs: dict[str, Path] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    machine: dict[str, Any] = field(default_factory=dict)
    """What changes no result."""
    parts: tuple[str, ...] = ()
    """The code that the function loads by name."""

    is_stored: ClassVar[bool] = True
    is_copied: ClassVar[bool] = False

    def fingerprint(self, ledger: "Ledger") -> Fingerprint:
        inputs = {name: ledger.content(path) for name, path in self.inputs.items()}
        return Fingerprint(flat(self.settings), inputs, ledger.code(self.function, *self.parts))

    def defaults(self) -> dict[str, Any]:
        return {}

    def make(self) -> None:
        if any(path.stat().st_size == 0 for path in self.inputs.values()):
            # All that follows from a diverged run is empty, since Snakemake wants every output.
            for path in self.outputs.values():
                files.write(path, "{}\n" if path.suffix == ".json" else "")
        else:
            load(self.function)(**self.inputs | self.outputs | self.settings | self.machine)

    def save(self, fingerprint: Fingerprint, paths: Iterable[Path] | None = None) -> None:
        if self.is_stored:
            store.add(
                self.store, fingerprint, [*(paths or self.outputs.values())], copy=self.is_copied
            )
        else:
            store.note(self.store, fingerprint)

    def restore(self, version: Version) -> None:
        store.restore(version, self.outputs.values(), copy=self.is_copied)

    def run(self, paths: Paths) -> bool:
        """The job: bring back the files if they were ever made. Else make them, and say so."""
        ledger = Ledger(paths)
        version = ledger.version(self)
        if self.is_stored and version and version.is_whole():
            self.restore(version)
            print(f"Brought back from {version.folder}")
            return False
        fingerprint = self.fingerprint(ledger)
        self.make()
        self.save(fingerprint)
        return True


class Ledger:
    """The files as they will be once its steps have run. Without steps, as they are."""

    def __init__(self, paths: Paths, steps: Iterable[Step] = ()) -> None:
        self.paths, self.steps = paths, list(steps)
        self.makers = {path: step for step in self.steps for path in step.outputs.values()}
        self.code = cache(hash_code)
        self.memory = cache(self._memory)
        self.version, self.content = cache(self._version), cache(self._content)
        self.is_outdated = cache(self._is_outdated)
        self._memories: list[Contents] = []

    def read_again(self) -> None:
        for remembered in (self.version, self.content, self.is_outdated):
            remembered.cache_clear()

    def save_hashes(self) -> None:
        for memory in self._memories:
            memory.save()

    def file(self, path: Path) -> Path | None:
        """Where to read what will be at the path, if that has been made."""
        if path not in self.makers:
            return path
        version = self.version(self.makers[path])
        if version and (version.folder / path.name).exists():
            return version.folder / path.name
        return path if version and self.holds(path, version) else None

    def holds(self, path: Path, version: Version) -> bool:
        stored = version.folder / path.name
        if not path.exists():
            return False
        if stored.exists() and path.samefile(stored):
            return True
        return self.memory("results").of(path) == version.contents.get(path.name)

    def is_in_place(self, step: Step, version: Version) -> bool:
        return all(self.holds(path, version) for path in step.outputs.values())

    def _memory(self, name: str) -> Contents:
        self._memories.append(Contents(self.paths.store(f"hashes/{name}.json")))
        return self._memories[-1]

    def _version(self, step: Step) -> Version | None:
        """The newest that was made from the step's present settings, inputs and code."""
        if not (stored := store.versions(step.store)):
            return None
        present, defaults = step.fingerprint(self), step.defaults()
        names = {path.name for path in step.outputs.values()} if step.is_stored else set()
        fitting = (v for v in stored if present.matches(v.fingerprint, defaults))
        return next((version for version in fitting if names <= version.contents.keys()), None)

    def _content(self, path: Path) -> str | None:
        maker = self.makers.get(path)
        if maker and maker.is_stored:
            version = self.version(maker)
            return version.contents[path.name] if version else None
        if (maker and self.is_outdated(maker)) or not path.exists():
            return None
        return self.memory("results").of(path)

    def _is_outdated(self, step: Step) -> bool:
        """A missing file is left to Snakemake, which makes it if needed. A run is always needed."""
        version = self.version(step)
        if version is None or not step.is_stored:
            return version is None
        due = [path for path in step.outputs.values() if step.is_copied or path.exists()]
        return not all(self.holds(path, version) for path in due)
