"""Runs the code in docs/distances.md, and its install command that needs only torch."""

import json
import re
import sys
from importlib.metadata import distribution

import pytest
import torch
from packaging.requirements import Requirement
from support import REPOSITORY, run

PAGE = (REPOSITORY / "docs/distances.md").read_text()
OWN_LOOP, SELF_SUPERVISED, BATCHES = re.findall(r"^```python\n(.*?)^```", PAGE, re.M | re.S)


def execute(code):
    torch.manual_seed(0)
    names = {}
    exec(code, names)
    return names


def assert_nearly_normal(latents, tolerance):
    assert latents.mean(0).abs().max() < 0.1
    assert (latents.T.cov() - torch.eye(4)).abs().max() < tolerance


def test_the_first_loop_makes_latents_normal():
    names = execute(OWN_LOOP)
    assert_nearly_normal(names["encoder"](names["data"]), 0.15)


def test_the_self_supervised_loop_makes_the_latents_of_new_inputs_normal():
    encoder = execute(SELF_SUPERVISED)["encoder"]
    assert_nearly_normal(encoder(5 * torch.randn(10_000, 20)), 0.25)


def test_the_batches_have_the_shapes_in_their_comments():
    names = execute(BATCHES)
    shapes = dict(re.findall(r"^(\w+) = .*# (\(.*\))$", BATCHES, re.M))
    assert len(shapes) == 3
    assert {name: str(tuple(names[name].shape)) for name in shapes} == shapes


def installed_with(name, extras=()):
    """The top-level files and folders that `pip install name[extras]` leaves in site-packages."""
    package = distribution(name)
    tops = {file.parts[0] for file in package.files} - {"..", "__pycache__"}
    paths = {package.locate_file(top) for top in tops}
    for needed in map(Requirement, package.requires or []):
        if not needed.marker or any(needed.marker.evaluate({"extra": e}) for e in ("", *extras)):
            paths |= installed_with(needed.name, needed.extras)
    return paths


EVERY_DISTANCE = """
import torch
from rsvae import distances as d

results = []
functions = d.radon_sobolev, d.cramer_wold, d.mmd, d.sigreg, d.sliced_wasserstein
for distance in d.RadonSobolevLoss(d.Sobolev()), *functions:
    x = torch.randn(2, 70, 3, generator=torch.manual_seed(0), requires_grad=True)
    value = distance(x).sum()
    results += [value.item(), torch.autograd.grad(value, x)[0].norm().item()]
"""


@pytest.mark.end_to_end
def test_every_distance_works_with_only_what_torch_installs(tmp_path):
    (options,) = re.findall(r"^pip install torch\npip install (.*) \.$", PAGE, re.M)
    offline = "--no-build-isolation", "--no-index", "--target", tmp_path
    run(sys.executable, "-m", "pip", "install", *options.split(), *offline, REPOSITORY)
    for path in installed_with("torch"):
        (tmp_path / path.name).symlink_to(path)
    assert not (tmp_path / "numpy").exists()
    # With -S, Python sees no installed package but those in PYTHONPATH.
    program = EVERY_DISTANCE + "print(results)"
    printed = run(
        sys.executable, "-S", "-c", program, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)}
    )
    expected = execute(EVERY_DISTANCE)["results"]
    assert json.loads(printed.splitlines()[-1]) == pytest.approx(expected, rel=1e-5)
