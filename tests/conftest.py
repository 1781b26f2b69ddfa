import os
import signal
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

# A shell's background jobs ignore Ctrl-C, and so would the workflows that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Test files run side by side, a core each.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# dcor compiles functions on import, none of which the tests call.
os.environ.setdefault("NUMBA_OPT", "0")
# For a workflow's hundred tiny jobs, of which collecting garbage among the imports is a fifth.
NO_COLLECTION = "import atexit, gc; gc.disable(); atexit.register(gc.freeze)"


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "end_to_end":
            item.add_marker(pytest.mark.end_to_end)


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    """No test reads or fills the user's cache of downloads."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _plain_process(monkeypatch):
    """A command that runs within the tests' process leaves its arithmetic alone."""
    from rsvae.util import devices, runtime

    monkeypatch.setattr(runtime, "prepare", devices.choose)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs `rsvae` in this process. Returns its output, or the line that it exits with."""
    from rsvae.cli import main

    def call(*arguments, ok=True):
        monkeypatch.setattr("sys.argv", ["rsvae", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        assert (stop.value.code == 0) == ok, (stop.value.code, printed.err)
        if ok:
            return printed.out
        assert stop.value.code.startswith("error: ")
        assert "\n" not in stop.value.code
        return stop.value.code

    return call


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """Inception's: the real ones if RSVAE_TEST_FID_WEIGHTS names them, and else random ones."""
    if real := os.environ.get("RSVAE_TEST_FID_WEIGHTS"):
        return Path(real)
    import torch

    from rsvae.evaluation import inception

    torch.manual_seed(0)
    network = inception.untrained()
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.running_mean.normal_(0, 0.1)
            layer.running_var.uniform_(0.8, 1.2)
    path = tmp_path_factory.mktemp("weights") / "random.pth"
    torch.save(network.state_dict(), path)
    return path


@pytest.fixture(scope="module")
def working_copy(tmp_path_factory):
    """`rsvae init` from a wheel that is installed on its own, in folders with spaces."""
    from support import REPOSITORY, run

    root = tmp_path_factory.mktemp("wheel")
    packages, folder = root / "site packages", root / "my project"
    options = "--no-deps", "--no-build-isolation", "--no-index", "--target", packages
    run(sys.executable, "-m", "pip", "install", *options, REPOSITORY)
    (packages / "sitecustomize.py").write_text(NO_COLLECTION)
    env = {"PYTHONPATH": str(packages)}
    run("rsvae", "init", folder, env=env)
    return SimpleNamespace(
        packages=packages, folder=folder, env=env, run=partial(run, cwd=folder, env=env)
    )
