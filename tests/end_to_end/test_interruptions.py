"""Real training processes, killed or out of disk, end with the weights of an unbroken run."""

import json
import sys

import numpy as np
import pytest
from support import blobs, run

# One process imports torch, then forks a child for each attempt, which saves seconds each time.
PROGRAM = """
import json, os, random, resource, signal, sys, time
from pathlib import Path
import torch._dynamo
from rsvae.cli import main
import rsvae.training.runs

model = sys.argv[1]
random.seed(0)

def start(out, file_limit=None):
    if child := os.fork():
        return child
    if file_limit:  # To a writer, this is a disk with that much room.
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    sys.argv = f"rsvae train --data a.npy --model {model} --epochs 40 --out {out}".split()
    sys.argv += "--device cpu --set batch_size=16 --set average=0.9 --checkpoint-seconds 0".split()
    main()

def wait(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

def partial_files():
    return set(Path("broken").rglob(".partial-*"))

assert wait(start("whole")) == 0
report = {"kills": 0, "while_writing": 0, "full_disk": []}
while report["kills"] < 16 and not Path("broken/run.json").exists():
    before, child = partial_files(), start("broken")
    deadline = time.monotonic() + 60
    while not partial_files() - before and time.monotonic() < deadline:
        pass
    time.sleep(random.uniform(0, 0.06) * (report["kills"] % 2))
    os.kill(child, signal.SIGKILL)
    report["kills"] += wait(child) == -signal.SIGKILL
    report["while_writing"] += bool(partial_files())
    if report["kills"] in (4, 8):
        report["full_disk"].append(wait(start("broken", file_limit=100_000)))
assert wait(start("broken")) == 0
print(json.dumps(report))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize("model", ["sw", "wgan"])
def test_kills_and_a_full_disk_lose_nothing(tmp_path, model):
    np.save(tmp_path / "a.npy", blobs(60))
    output = run(sys.executable, "-c", PROGRAM, model, cwd=tmp_path)
    report = json.loads(output.splitlines()[-1])
    assert report["kills"] >= 8
    assert report["while_writing"] >= 1
    assert report["full_disk"] == [1, 1]
    assert "Traceback" not in output
    whole, broken = (tmp_path / name / "weights.safetensors" for name in ("whole", "broken"))
    assert whole.read_bytes() == broken.read_bytes()
    assert not list(tmp_path.rglob(".partial-*"))
