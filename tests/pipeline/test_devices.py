"""Choosing, checking and sharing GPUs, with a fake `torch.cuda` and a fake nvidia-smi."""

import contextlib
import fcntl
import multiprocessing
import os
import re
import sys
import tempfile
import time
from types import SimpleNamespace
from typing import NamedTuple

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


class FakeGpu(NamedTuple):
    name: str
    capability: str = "8.6"
    megabytes: int = 80_000
    used_by_others: int = 0


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Installs GPUs, for which torch answers as its CUDA 13 build does.

    nvidia-smi lists them in the opposite order. Returns the state of torch in this process.
    """
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(gpus, "has_nvidia_driver", lambda: True)
    real_ones = torch.ones

    def install(*listed, driver="580.65.06", cuda="13.0", exclusive=False):
        lines = "".join(f"{gpu.name}, {driver}, {gpu.capability}\n" for gpu in reversed(listed))
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '{lines}'")
        (tmp_path / "nvidia-smi").chmod(0o755)
        state = SimpleNamespace(current=0, opened={})

        def set_device(number):
            if int(driver[:3]) < 580:
                raise RuntimeError("The NVIDIA driver on your system is too old")
            state.current = number
            if number not in state.opened:
                context = os.open(tmp_path / f"gpu{number}", os.O_CREAT | os.O_RDWR)
                try:
                    mode = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
                    fcntl.flock(context, mode | fcntl.LOCK_NB)
                except BlockingIOError:
                    message = "CUDA error: CUDA-capable device(s) is/are busy or unavailable"
                    raise RuntimeError(message) from None
                state.opened[number] = context

        def ones(*shape, device=None, **options):
            if device == "cuda" and float(listed[state.current].capability) < 7.5:
                raise RuntimeError("CUDA error: no kernel image is available\nMore advice")
            return real_ones(*shape, device=None if device == "cuda" else device, **options)

        def memory(number):
            gpu = listed[number]
            return (gpu.megabytes - gpu.used_by_others) * 10**6, gpu.megabytes * 10**6

        fakes = {
            "device_count": lambda: len(listed) if cuda else 0,
            "is_initialized": lambda: bool(state.opened),
            "current_device": lambda: state.current,
            "set_device": set_device,
            "mem_get_info": memory,
            "get_device_name": lambda *_: listed[state.current].name,
            "get_device_properties": lambda n: SimpleNamespace(name=listed[n].name, uuid=f"id-{n}"),
        }
        for name, fake in fakes.items():
            monkeypatch.setattr(torch.cuda, name, fake)
        monkeypatch.setattr(torch, "ones", ones)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        return state

    return install


@pytest.mark.parametrize(
    ("name", "capability", "driver", "advice"),
    [
        ("V100", "7.0", "580.65.06", "TORCH=cu126.*whl/cu126"),
        ("GTX 1080", "6.1", "535.104.05", "TORCH=cu126"),
        ("A100", "8.0", "550.54.15", "TORCH=cu126"),
        ("RTX 5090", "12.0", "570.86", "needs driver 580.*TORCH=cpu"),
        ("T4", "7.5", "515.65", "needs driver 525.*TORCH=cpu"),
        ("K80", "3.7", "470.256", "a newer GPU.*TORCH=cpu"),
    ],
)
def test_an_unusable_gpu_is_reported_with_a_build(machine, name, capability, driver, advice):
    machine(FakeGpu(name, capability), driver=driver)
    expected = f"CUDA 13.0.* the {name} with driver {driver}.*{advice}"
    with pytest.raises(InputError, match=expected):
        gpu_check.check_here([], "auto")
    with pytest.raises(InputError, match=expected):
        devices.choose("auto")
    assert devices.choose("any").type == "cpu"


def test_the_cpu_is_used_unless_a_gpu_was_asked_for(machine, monkeypatch, capsys):
    machine(FakeGpu("H100", "9.0"), cuda=None)
    assert devices.choose("auto").type == "cpu"
    with pytest.raises(InputError, match=r"no CUDA.*TORCH=cu130"):
        devices.choose("cuda")
    machine()
    assert devices.choose("auto").type == "cpu"
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    with pytest.raises(InputError, match="asked for a GPU"):
        devices.choose("auto")
    gpu_check.check_here([], "cpu")
    assert "Jobs will use the CPU" in capsys.readouterr().out


def test_a_command_skips_an_unusable_gpu_and_keeps_one_that_was_chosen(machine):
    state = machine(FakeGpu("GTX 1080 Ti", "6.1"), FakeGpu("RTX 4090", "8.9"), FakeGpu("A10"))
    assert (devices.choose("auto").type, state.current) == ("cuda", 1)
    torch.cuda.set_device(2)
    assert (devices.choose("auto").type, state.current) == ("cuda", 2)


def test_without_a_driver_a_job_imports_no_torch_and_writes_nothing(tmp_path):
    if gpus.has_nvidia_driver():
        pytest.skip("needs a machine without NVIDIA's driver")
    program = (
        "import sys; from rsvae.pipeline.gpu_allocation import claim_gpu; "
        "claim_gpu(1); assert 'torch' not in sys.modules"
    )
    run(sys.executable, "-c", program, env={"XDG_CACHE_HOME": str(tmp_path)})
    assert not [*tmp_path.iterdir()]


@pytest.fixture
def start_job(monkeypatch):
    """Starts a process that claims a GPU and holds it. `.gpu()` is its number, or "waiting"."""
    context, started = multiprocessing.get_context("fork"), []
    monkeypatch.setattr(gpu_allocation, "SECONDS_BETWEEN_TRIES", 0.05)

    def work(megabytes, pipe):
        sys.stderr = SimpleNamespace(write=lambda text: "Waiting" in text and pipe.send("waiting"))
        gpu_allocation.claim_gpu(megabytes)
        devices.choose("auto")
        pipe.send(torch.cuda.current_device())
        time.sleep(600)

    def start(megabytes=4000):
        ours, theirs = context.Pipe()
        job = context.Process(target=work, args=(megabytes, theirs))
        job.start()
        theirs.close()
        started.append(job)
        job.gpu = lambda: ours.recv() if ours.poll(60) else "no answer"
        return job

    yield start
    for job in started:
        job.kill()
        job.join()


def test_jobs_spread_over_the_usable_gpus_and_wait_for_memory(machine, start_job):
    machine(
        FakeGpu("GTX 1080 Ti", "6.1"),
        FakeGpu("Small", megabytes=6000),
        FakeGpu("Large", megabytes=12_000),
        FakeGpu("Occupied", used_by_others=79_000),
    )
    jobs = []
    for expected in (2, 1, 2, 2, "waiting"):
        jobs.append(start_job())
        assert jobs[-1].gpu() == expected
    jobs[1].kill()
    assert jobs[-1].gpu() == 1


def test_a_job_that_fits_no_gpu_gets_the_one_with_most_room(machine, start_job):
    machine(FakeGpu("Small", megabytes=6000), FakeGpu("Large", megabytes=12_000))
    assert start_job(50_000).gpu() == 1


def test_in_exclusive_process_mode_each_gpu_gets_one_job_at_a_time(machine, start_job):
    machine(FakeGpu("A100"), FakeGpu("A100"), exclusive=True)
    jobs = []
    for expected in (0, 1, "waiting"):
        jobs.append(start_job())
        assert jobs[-1].gpu() == expected
    with pytest.raises(InputError, match=r"busy or unavailable\. To allow"):
        devices.choose("auto")
    jobs[1].kill()
    assert jobs[-1].gpu() == 1


def test_claims_stay_out_of_the_temporary_folder_and_survive_stray_files(
    machine, start_job, tmp_path, monkeypatch
):
    machine(FakeGpu("A10", megabytes=9000))
    shared = tmp_path / "shared"
    shared.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(shared))
    assert start_job().gpu() == 0
    (claim,) = tmp_path.glob("rsvae/**/*.claim")
    claim.with_name("notes.claim").write_bytes(b"\xff")
    # Left from before a reboot, with the number of a process that is alive now.
    claim.with_name(f"id-0_9000_{os.getpid()}.claim").touch()
    assert start_job().gpu() == 0
    assert not [*shared.iterdir()]


@pytest.mark.skipif(not hasattr(torch.cuda, "PYTORCH_RELEASES_CODE_CC"), reason="an older torch")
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
def checker(tmp_path, monkeypatch, capsys):
    """Runs the check with made-up losses, to which `spoil` is applied on the GPU."""
    features = device_comparison.features
    config = schema.load(
        texts=["datasets=mnist", "models=[rs, rs_lambda10, vae]", "features=classifier"]
    )
    monkeypatch.setattr(
        device_comparison, "features", lambda name, file, _, p: features(name, file, "cpu", p)
    )

    def call(spoil):
        def run_here(worker, function, *arguments, graphs=False, **options):
            if function is not device_comparison.losses:
                return function(*arguments)
            settings, _, device = arguments
            where = worker.gpu.name, settings.objective.name, graphs
            return spoil([3.0, 2.0, 1.0], *where) if device == "cuda" else [3.0, 2.0, 1.0]

        monkeypatch.setattr(gpu_check.Worker, "run", run_here)
        gpu_check.check(Experiment(config, Paths(tmp_path)), "auto")
        return capsys.readouterr().out

    def uses_graphs(model, setting="auto"):
        settings = config.settings(None, model, epochs=3)
        code = hash_code(*records.training_code(settings, (1, 16, 16)))
        kind = graph_checks.kind_of(settings, code)
        return graph_checks.decide(setting, kind, torch.device("cuda"))

    return SimpleNamespace(call=call, uses_graphs=uses_graphs)


def test_graphs_are_used_only_where_they_passed_on_this_gpu(checker, machine, capsys):
    state = machine(FakeGpu("H100", "9.0"), exclusive=True)
    assert not checker.uses_graphs("rs")
    assert "using eager mode" in capsys.readouterr().err
    printed = checker.call(
        lambda losses, _, model, graphs: losses[::-1] if graphs and model == "vae" else losses
    )
    assert not state.opened, "in exclusive-process mode, the worker could not open the GPU"
    assert "H100, 80,000 MB" in printed
    assert "mnist/vae: passed, without CUDA graphs" in printed
    graphed = [model for model in ("rs", "rs_lambda10", "vae", "sw") if checker.uses_graphs(model)]
    assert graphed == ["rs", "rs_lambda10"]
    assert not checker.uses_graphs("rs", setting=False)
    machine(FakeGpu("A100", "8.0"))
    assert not checker.uses_graphs("rs")


def test_the_check_fails_if_any_usable_gpu_gives_other_losses(checker, machine):
    machine(FakeGpu("H100", "9.0"), FakeGpu("GTX 1080 Ti", "6.1"), FakeGpu("Faulty"), FakeGpu("L4"))

    def spoil(losses, gpu, model, _):
        assert gpu != "GTX 1080 Ti"
        return [1.1 * loss for loss in losses] if (gpu, model) == ("Faulty", "vae") else losses

    with pytest.raises(InputError, match=r"the Faulty does not give .* for mnist/vae:"):
        checker.call(spoil)


@pytest.mark.end_to_end
def test_the_checks_worker_is_one_process_until_an_error(monkeypatch):
    monkeypatch.setattr(devices, "open_gpu", abs)
    with contextlib.closing(gpu_check.Worker(devices.Gpu(0, "id", "H100", 1, 1))) as worker:
        first = worker.run(os.getpid)
        arguments = schema.load().settings(None, "vae"), (1, 16, 16), "cpu"
        losses = worker.run(device_comparison.losses, *arguments, host_noise=True)
        assert losses == pytest.approx(device_comparison.losses(*arguments), rel=1e-4)
        assert worker.run(os.getpid) == first != os.getpid()
        with pytest.raises(ValueError, match="invalid literal"):
            worker.run(int, "x")
        with pytest.raises(ProcessLookupError):
            os.kill(first, 0)
        assert worker.run(os.getpid) != first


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
def test_the_real_gpu_passes():
    assert "The GPU gives the CPU's results" in run("rsvae", "check")


@pytest.mark.parametrize(
    "name", ["sw", "wae_mmd", "aae", "vae", "avb", "wgan", "rs_sharp", "rs_patch", "rs_large"]
)
def test_every_objective_gets_all_its_noise_from_the_host(name, monkeypatch):
    """The meta device takes a GPU's code paths, and a draw on it skips the CPU's generator."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    settings, states = schema.load().settings(None, name), []
    for device in ("cpu", "meta"):
        objective = load(settings.objective_code)(Model(settings, (1, 16, 16)), settings).to(device)
        losses = (
            [objective.critic_loss, objective.loss] if settings.has_critic else [objective.loss]
        )
        torch.manual_seed(0)
        with device_comparison.HostNoise():
            for loss in losses:
                loss(torch.zeros(32, 1, 16, 16, device=device))
        states.append(torch.get_rng_state())
    assert torch.equal(*states)
    assert not torch.equal(states[0], torch.manual_seed(0).get_state())


def test_rounding_alone_stays_far_inside_the_checks_tolerance(monkeypatch):
    """Of all the models, `aae` on CIFAR-10 magnifies rounding errors most."""
    settings = schema.load().settings("cifar10", "aae")
    expected = device_comparison.losses(settings, (3, 32, 32), "cpu")
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    found, tenth = (
        device_comparison.losses(settings, (3, 32, 32), "cpu"),
        gpu_check.TOLERANCE["float32"] / 10,
    )
    assert found == pytest.approx(expected, rel=tenth, abs=tenth)
