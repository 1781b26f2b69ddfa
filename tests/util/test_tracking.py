"""Which files count as used by the user's code, and that jobs read them from the snapshot."""

import sys
from pathlib import Path

import pytest

from rsvae.util import snapshots
from rsvae.util.errors import InputError
from rsvae.util.loading import load
from rsvae.util.tracking import tracked


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project/lib").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "path_importer_cache", {})
    monkeypatch.setattr(snapshots, "active", None)
    monkeypatch.setenv(snapshots.VARIABLE, "")
    Path("lib/tracked_module.py").write_text("VALUE = 1")
    Path("../beside.txt").write_text("1")
    Path("table.csv").write_text("1")


def call(body):
    Path("mine.py").write_text(f"import sys, numpy, importlib.util as util\ndef f():\n    {body}")
    with tracked(["mine.py"]) as used:
        load("mine.py:f")()
        Path("table.csv").read_text()  # This read is not the user's.
    return set(used)


@pytest.mark.parametrize(
    ("body", "used"),
    [
        ("import colorsys, this; open('/proc/cpuinfo').close()", set()),
        ("numpy.loadtxt('table.csv')", {"table.csv"}),
        ("open('../beside.txt').close()", {"../beside.txt"}),
        ("open('log', 'w').close(); open('log').close()", set()),
        ("sys.path.append('lib'); __import__('tracked_module')", {"lib/tracked_module.py"}),
        ("exec(open('lib/tracked_module.py').read())", {"lib/tracked_module.py"}),
        (
            "s = util.spec_from_file_location('h', 'lib/tracked_module.py'); "
            "s.loader.exec_module(util.module_from_spec(s))",
            {"lib/tracked_module.py"},
        ),
    ],
)
def test_only_the_users_inputs_count(body, used):
    assert call(body) == call(body) == used


def test_a_module_that_a_job_imported_stays_as_it_was_for_later_jobs():
    Path("mine.py").write_text(
        "import sys\ndef f(name): sys.path.append('lib'); return __import__(name).VALUE"
    )
    Path("lib/late.py").write_text("VALUE = 1")
    started = snapshots.take(Path(".snapshots")) / "started"
    for value in (2, 3):
        with tracked():
            assert load("mine.py:f")("tracked_module") == 1
        Path("lib/tracked_module.py").write_text(f"VALUE = {value}")
    while Path("lib/late.py").stat().st_ctime_ns <= started.stat().st_ctime_ns:
        Path("lib/late.py").write_text("VALUE = 2")
    with tracked(), pytest.raises(InputError, match=r"lib/late\.py changed after"):
        load("mine.py:f")("late")
