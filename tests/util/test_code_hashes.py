"""What counts as a change of code or of data."""

import os
import shutil
from pathlib import Path

import pytest

from rsvae.config import records, schema
from rsvae.util import fingerprints
from rsvae.util.code_hashes import hash_code
from rsvae.util.fingerprints import FileHashes

SOURCE = '''"""A module."""
def pull(z, power=2):
    """A function."""
    if power < 0:
        raise ValueError(f"power is {power}")
    return (z**power).mean()
'''


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("A module.", "Another.", False),
        ('    """A function."""\n', "    # A comment.\n\n", False),
        ("(z**power)", "(  z ** power\n)", False),
        ("\n", "\r\n", False),
        ("power is {power}", "expected a positive power", False),
        ("ValueError", "KeyError", True),
        ("power=2", "power=2.0", True),
        ("power=2", "power=None", True),
        ("mean", "sum", True),
    ],
)
def test_code_counts_by_its_syntax(tmp_path, old, new, counts):
    file = tmp_path / "loss.py"
    file.write_text(SOURCE)
    before = hash_code(f"{file}:pull")
    file.write_bytes(SOURCE.replace(old, new).encode())
    assert (hash_code(f"{file}:pull") != before) == counts


def test_a_users_imports_are_followed_into_packages_and_into_rsvae(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sources = {
        "losses/mine.py": "import torch, beside\ndef pull(z):\n    from shared.deep import f",
        "losses/beside.py": "from rsvae.distances import mmd",
        "losses/unused.py": "",
        "shared/__init__.py": "from . import registry",
        "shared/registry.py": "",
        "shared/deep.py": "",
    }
    for name, text in sources.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    reached = set(hash_code("losses/mine.py:pull"))
    assert set(sources) - reached == {"losses/unused.py"}
    assert "rsvae/distances/mmd.py" in reached
    assert "rsvae/distances/cramer_wold.py" not in reached


def test_a_run_depends_on_its_own_parts_alone():
    def code(model, shape=(1, 28, 28)):
        names = hash_code(*records.training_code(schema.load().settings(None, model), shape))
        return {Path(name).stem for name in names if name.endswith(".py")}

    assert {"runtime", "loop", "transport", "dense"} <= code("rs")
    assert not {"mmd", "critics", "vae", "conv", "folders", "settings"} & code("rs")
    assert not {"files", "locks", "runs", "resuming", "checkpoints"} & code("rs")
    assert code("wae_mmd") - code("rs") == {"mmd"}
    assert code("rs", (3, 32, 32)) - code("rs") == {"conv", "convolutions"}


def test_a_folder_counts_by_content(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprints, "SETTLING_NANOSECONDS", 0)
    folder, contents = tmp_path / "a", FileHashes(tmp_path / "memory.json")
    folder.mkdir()
    (folder / "x.png").write_text("one")
    before, stat = contents.of_folder(folder, ["x.png"]), (folder / "x.png").stat()
    contents.save()
    with monkeypatch.context() as patch:
        patch.delattr(fingerprints.files, "sha256")  # It is not read again.
        assert FileHashes(contents.cache).of_folder(folder, ["x.png"]) == before
    copy = shutil.copytree(folder, tmp_path / "b", copy_function=shutil.copyfile)
    assert contents.of_folder(copy, ["x.png"]) == before
    while (folder / "x.png").stat().st_ctime_ns == stat.st_ctime_ns:
        (folder / "x.png").write_text("two")
        os.utime(folder / "x.png", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert FileHashes(contents.cache).of_folder(folder, ["x.png"]) != before
