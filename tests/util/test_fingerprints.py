"""What counts as a change of code or of data, and that no job runs code that does not count."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from support import blobs, run

from rsvae.config import records, schema
from rsvae.util import fingerprints
from rsvae.util.code_hashes import UNCOUNTED, hash_code
from rsvae.util.fingerprints import Contents

SOURCE = '''"""A module."""
def pull(z, power=2):
    """A function."""
    return (z**power).mean()
'''


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("A module.", "Another.", False),
        ('    """A function."""\n', "    # A comment.\n\n", False),
        ("(z**power)", "(  z ** power\n)", False),
        ("\n", "\r\n", False),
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

    assert {"runtime", "cuda_graphs", "transport", "dense"} <= code("rs")
    assert not {"mmd", "critics", "vae", "conv", "folders", "settings"} & code("rs")
    assert code("wae_mmd") - code("rs") == {"mmd"}
    assert code("rs", (3, 32, 32)) - code("rs") == {"conv", "conv_products"}


def test_a_folder_counts_by_content(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprints, "SETTLING_NANOSECONDS", 0)
    folder, contents = tmp_path / "a", Contents(tmp_path / "memory.json")
    folder.mkdir()
    (folder / "x.png").write_text("one")
    before, stat = contents.of_folder(folder, ["x.png"]), (folder / "x.png").stat()
    contents.save()
    with monkeypatch.context() as patch:
        patch.delattr(fingerprints.files, "sha256")  # It is not read again.
        assert Contents(contents.memory).of_folder(folder, ["x.png"]) == before
    copy = shutil.copytree(folder, tmp_path / "b", copy_function=shutil.copyfile)
    assert contents.of_folder(copy, ["x.png"]) == before
    while (folder / "x.png").stat().st_ctime_ns == stat.st_ctime_ns:
        (folder / "x.png").write_text("two")
        os.utime(folder / "x.png", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert Contents(contents.memory).of_folder(folder, ["x.png"]) != before


# Runs each step in a fork, and prints the files of the package and of the user that it imported
# and whose functions it called, beside its fingerprint.
WATCH = """
import cProfile, json, os, sys
from pathlib import Path
import matplotlib.figure, matplotlib.backends.backend_pdf, pandas, scipy.stats, torch._dynamo
import torchvision

def in_a_fork(work, *arguments):
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
    else:
        work(*arguments)
        sys.stdout.flush()
        os._exit(0)

def plan():
    from rsvae.config import schema
    from rsvae.pipeline import commands
    from rsvae.pipeline import reporting
    from rsvae.pipeline import steps
    kinds = dict.fromkeys("data download classifier train samples features score".split(), steps)
    kinds |= {"study": reporting, "report": reporting}
    jobs = []
    for files, wanted in ((["all.yaml"], kinds), (["all.yaml", "others.yaml"], {"train": steps})):
        text = schema.load(*map(Path, files)).model_dump_json(exclude_unset=True)
        for kind, module in wanted.items():
            for step in getattr(module, kind)(commands._experiment(text)):
                jobs.append((text, kind, str(next(iter(step.outputs.values())))))
    Path("plan.json").write_text(json.dumps(jobs))

def watch(text, kind, output):
    # Before the watch, so that what they do on import is not taken for a call.
    import rsvae.data, rsvae.distances, rsvae.metrics
    from rsvae.util.code_hashes import PACKAGE
    from rsvae.pipeline import commands
    from rsvae.pipeline import step
    def name(file):
        roots = (f"{PACKAGE.parent}/", f"{os.getcwd()}/")
        return next((file.removeprefix(root) for root in roots if file.startswith(root)), None)
    counted, run = [], step.Step.run
    def noted(self, paths):
        counted.extend(self.fingerprint(step.Ledger(paths)).code)
        counted.extend(name(str(path)) for path in getattr(self, "sources", []))
        run(self, paths)
    step.Step.run = noted
    with cProfile.Profile() as profile:
        if "studies/distance_costs" in output:
            import rsvae.studies.distance_costs as study
            study.DIMENSIONS = (2, 4)
        commands.make([Path(output)], kind, Path("job.log"), text)
    functions = (entry.code for entry in profile.getstats() if not isinstance(entry.code, str))
    called = {code.co_filename for code in functions if code.co_name != "<module>"}
    loaded = [module.__dict__.get("__file__") or "" for module in list(sys.modules.values())]
    seen = [sorted(filter(None, map(name, files))) for files in (loaded, called)]
    print("WATCHED", json.dumps([kind, output, counted, *seen]))

in_a_fork(plan)
for job in json.loads(Path("plan.json").read_text()):
    if not job[2].endswith("paper.pdf"):  # The tarball is made by the same module.
        in_a_fork(watch, *job)
"""
EVERY_KIND = """
experiment: watched
datasets: [blobs]
models: [mine]
seeds: [0]
epochs: 1
samples: 4
features: [classifier, inception]
samplers: [gmm]
fid_weights: {weights}
dataset_settings: {{blobs: {{source: blobs.npy}}}}
model_settings:
  mine: {{penalty: "mine.py:pull", network: conv}}
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_nothing_that_a_job_runs_escapes_its_fingerprint(tmp_path, weights):
    np.save(tmp_path / "blobs.npy", blobs(12))
    (tmp_path / "all.yaml").write_text(EVERY_KIND.format(weights=weights))
    (tmp_path / "others.yaml").write_text("models: [rs_h1, wae_mmd, aae, vae, avb, gan, wgan]")
    (tmp_path / "mine.py").write_text("import helper\ndef pull(z): return helper.size(z)")
    (tmp_path / "helper.py").write_text("def size(z): return z.square().mean()")
    shutil.copytree(schema.TEMPLATE / "paper", tmp_path / "paper")
    output = run(sys.executable, "-c", WATCH, cwd=tmp_path)
    jobs = [json.loads(line[8:]) for line in output.splitlines() if line.startswith("WATCHED ")]
    assert len({kind for kind, *_ in jobs}) == 9
    assert any("helper.py" in called for *_, called in jobs)

    # A package that exports names imports them all, and those that are not called do nothing.
    exported = hash_code("rsvae.distances", "rsvae.metrics", "rsvae.data")
    for kind, output, code, imported, called in jobs:
        if kind == "download" or output.endswith("experiment.json"):
            continue  # Their files are copies, which count by content.
        escaped = {name for name in imported + called if not name.startswith(UNCOUNTED)} - {*code}
        idle = {name for name in escaped if name in exported or name.endswith("__init__.py")}
        if kind == "study":  # The module that lists the studies also lists the figures.
            escaped -= hash_code("rsvae.report.catalogue", "rsvae.report.paper_inputs").keys()
        assert escaped - (idle - set(called)) == set(), output
