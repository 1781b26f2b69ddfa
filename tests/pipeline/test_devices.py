"""The choice, proof and sharing of GPUs, with faked cards and drivers."""

import contextlib
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from support import REPOSITORY, run

from rsvae.config import records, schema
from rsvae.config.experiment import Experiment
from rsvae.config.paths import Paths
from rsvae.models.model import Model
from rsvae.pipeline import device_comparison, gpu_allocation, gpu_check
from rsvae.training import graph_checks
from rsvae.util import devices, gpus
from rsvae.util.code_hashes import hash_code
from rsvae.util.errors import InputError
from rsvae.util.loading import load

CU130 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """An nvidia-smi that lists these cards, and a torch that answers as the CUDA 13 build does."""

    def fake(*listed, driver="580.65.06", cuda="13.0"):
        lines = "".join(
            f"{number}, GPU-{number}abc, {name}, {driver}, {memory}, {memory}, {capability}\n"
            for number, (name, capability, memory) in enumerate(listed)
        )
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '{lines}'")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        monkeypatch.setattr(torch.version, "cuda", cuda)
        starts = bool(listed and cuda) and int(driver[:3]) >= 580
        monkeypatch.setattr(torch.cuda, "is_available", lambda: starts)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: CU130)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda *_: listed[0][0])
        monkeypatch.setattr(
            torch.cuda, "get_device_capability", lambda: [*map(int, listed[0][1].split("."))]
        )

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return fake


@pytest.mark.parametrize(
    ("card", "capability", "driver", "advice"),
    [
        ("H100", "9.0", "580.65.06", None),
        ("RTX 4090", "8.9", "590.44", None),
        ("V100", "7.0", "580.65.06", "TORCH=cu126.*whl/cu126"),
        ("GTX 1080", "6.1", "535.104.05", "TORCH=cu126"),
        ("A100", "8.0", "550.54.15", "TORCH=cu126"),
        ("RTX 5090", "12.0", "570.86", "driver 580 or newer.*TORCH=cpu"),
        ("T4", "7.5", "515.65", "driver 525 or newer.*TORCH=cpu"),
        ("K80", "3.7", "470.256", "another card.*TORCH=cpu"),
    ],
)
def test_an_unusable_card_names_the_build_that_fits(machine, cli, card, capability, driver, advice):
    machine((card, capability, 16000), driver=driver)
    if advice is None:
        assert devices.choose("auto").type == "cuda"
        return
    with pytest.raises(InputError, match=f"CUDA 13.0.* the {card} with driver {driver}.*{advice}"):
        devices.choose("auto")
    assert re.search(advice, cli("check", ok=False))
    assert devices.choose("any").type == "cpu"


def test_the_cpu_is_right_unless_a_gpu_was_asked_for(machine, monkeypatch):
    machine(("H100", "9.0", 80000), cuda=None)
    assert devices.choose("auto").type == "cpu"
    with pytest.raises(InputError, match=r"no CUDA.*TORCH=cu130"):
        devices.choose("cuda")
    machine(("V100", "7.0", 16000), driver="550.1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert devices.choose("auto").type == "cpu"
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    with pytest.raises(InputError, match="asked for a GPU"):
        devices.choose("auto")


def test_the_builds_and_versions_are_those_of_the_pinned_torch():
    pins = re.findall(r"- (torch(?:vision)?==.*)", (REPOSITORY / "envs/rsvae.yaml").read_text())
    assert " ".join(pins) in gpus.install_command("cpu")
    for build, (_, kernels) in gpus.BUILDS.items():
        theirs = torch.cuda.PYTORCH_RELEASES_CODE_CC[f"{build[2:4]}.{build[4]}"]["x86_64"]
        assert set(kernels) == theirs


@pytest.mark.parametrize(
    ("fake", "message"),
    [
        ("sys.version_info = (3, 15, 0)", "Python 3.11.4 to 3.14"),
        ("sys.platform = 'darwin'; platform.machine = lambda: 'x86_64'", "Apple silicon"),
    ],
)
def test_make_refuses_a_system_without_wheels_at_once(tmp_path, fake, message):
    (tmp_path / "python").write_text(
        f"#!{sys.executable}\nimport platform, sys\n{fake}\nexec(sys.argv[2])"
    )
    (tmp_path / "python").chmod(0o755)
    makefile = REPOSITORY / "Makefile"
    assert message in run(
        "make", "-f", makefile, "setup", "PYTHON=./python", cwd=tmp_path, ok=False
    )
    assert not (tmp_path / ".venv").exists()


def test_make_installs_the_chosen_build_of_torch():
    assert "whl/cu126" in run("make", "--dry-run", "setup", "TORCH=cu126", cwd=REPOSITORY)


@pytest.fixture
def checked(machine, tmp_path, monkeypatch, capsys):
    """Runs the check with the CPU in the card's place, and `spoil` applied to the card's losses."""
    machine(("H100", "9.0", 80000))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    losses, features = device_comparison.losses, device_comparison.features
    chosen = schema.load(
        texts=["datasets=mnist", "models=[rs, rs_lambda10, vae]", "features=classifier"]
    )

    def call(spoil):
        def on_card(settings, shape, device, graphs=False, **options):
            with monkeypatch.context() as patch:
                patch.setattr(torch.cuda, "is_available", lambda: False)
                values = losses(settings, shape, "cpu", **options)
            return spoil(values, settings.objective, graphs) if device == "cuda" else values

        monkeypatch.setattr(device_comparison, "losses", on_card)
        monkeypatch.setattr(
            device_comparison,
            "features",
            lambda name, weights, _, p: features(name, weights, "cpu", p),
        )
        monkeypatch.setattr(
            gpu_check._Apart, "losses", lambda _, *given: on_card(*given[:2], "cuda", given[2])
        )
        gpu_check.check(Experiment(chosen, Paths(tmp_path)), "auto")
        return capsys.readouterr().out

    def uses_graphs(model, wish="auto"):
        settings = chosen.settings(None, model, epochs=3)
        kind = graph_checks.kind_of(
            settings, hash_code(*records.training_code(settings, (1, 16, 16)))
        )
        return graph_checks.decide(wish, kind, torch.device("cuda"))

    return SimpleNamespace(call=call, uses_graphs=uses_graphs)


def test_graphs_are_used_only_where_they_were_proved_on_this_card(checked, machine, capsys):
    assert not checked.uses_graphs("rs")
    assert "using the plain step" in capsys.readouterr().err
    printed = checked.call(
        lambda values, name, graphs: values[::-1] if graphs and name == "vae" else values
    )
    assert "H100, 80,000 MB, driver 580.65.06" in printed
    assert "mnist/vae: agrees with the CPU. No CUDA graphs" in printed
    assert [*map(checked.uses_graphs, ("rs", "rs_lambda10", "vae", "sw"))] == [
        True,
        True,
        False,
        False,
    ]
    assert not checked.uses_graphs("rs", wish=False)
    machine(("A100", "8.0", 40000))
    assert not checked.uses_graphs("rs")


def test_a_card_that_gives_other_losses_fails_the_check(checked):
    with pytest.raises(InputError, match="CPU's results for mnist/vae:"):
        checked.call(lambda values, name, _: [1.1 * v for v in values] if name == "vae" else values)


def test_noise_for_another_device_is_the_cpus():
    torch.manual_seed(0)
    torch.randn(5, 3), torch.rand(2)
    expected = torch.rand(1)
    torch.manual_seed(0)
    with device_comparison.HostNoise():
        drawn = torch.randn_like(torch.empty(5, 3, device="meta")), torch.rand(2, device="meta")
    assert all(tensor.is_meta for tensor in drawn)
    assert torch.rand(1) == expected


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_the_real_card_passes():
    assert "The GPU gives the CPU's results" in run("rsvae", "check")


JOB = """
import os, sys
from rsvae.pipeline import gpu_allocation
gpu_allocation.SECONDS_BETWEEN_TRIES = 0.05
gpu_allocation.claim_gpu(int(sys.argv[1]))
print(os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
sys.stdin.read()
"""


def test_jobs_spread_over_the_cards_and_wait_for_memory(machine, tmp_path, monkeypatch):
    machine(("Small", "8.6", 6000), ("Large", "8.6", 12000), ("Hidden", "8.6", 99000))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,GPU-1a")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    jobs = []

    def start():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        jobs.append(subprocess.Popen([sys.executable, "-c", JOB, "4000"], text=True, **pipes))
        return jobs[-1].stdout.readline().strip()

    try:
        assert [start() for _ in range(4)] == ["GPU-1abc", "GPU-0abc", "GPU-1abc", "GPU-1abc"]
        assert start() == "Waiting for 4,000 MB on a GPU"
        jobs[1].kill()
        jobs[1].wait()
        assert jobs[-1].stdout.readline().strip() == "GPU-0abc"
    finally:
        for job in jobs:
            job.kill()
            job.communicate()
    monkeypatch.setattr(gpu_allocation.tempfile, "tempdir", str(tmp_path))
    gpu_allocation.claim_gpu(50_000)  # Too large for any, with nothing to wait for.
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "GPU-1abc"


@pytest.mark.parametrize(
    "name", ["sw", "wae_mmd", "aae", "vae", "avb", "wgan", "rs_sharp", "rs_patch"]
)
def test_every_objective_gets_all_its_noise_from_the_host(name, monkeypatch):
    """The meta device takes a GPU's code paths, and a draw on it would leave the CPU's state."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    settings, states = schema.load().settings(None, name), []
    for device in ("cpu", "meta"):
        objective = load(settings.objective_code)(Model(settings, (1, 16, 16)), settings).to(device)
        losses = (
            [objective.loss, objective.critic_loss] if settings.has_critic else [objective.loss]
        )
        torch.manual_seed(0)
        with device_comparison.HostNoise():
            for loss in losses:
                loss(torch.zeros(32, 1, 16, 16, device=device))
        states.append(torch.get_rng_state())
    assert torch.equal(*states)
    assert not torch.equal(states[0], torch.manual_seed(0).get_state())


def test_rounding_alone_stays_far_inside_the_checks_tolerance(monkeypatch):
    """Of all the models, this one magnifies it most."""
    settings = schema.load().settings("cifar10", "aae")
    expected = device_comparison.losses(settings, (3, 32, 32), "cpu")
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    found, tenth = (
        device_comparison.losses(settings, (3, 32, 32), "cpu"),
        gpu_check.TOLERANCE["float32"] / 10,
    )
    assert found == pytest.approx(expected, rel=tenth, abs=tenth)
