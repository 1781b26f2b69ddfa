"""The MPS daemon's start and stop, with a stand-in for NVIDIA's control program."""

import sys

import pytest
from support import ENVIRONMENT, run

CONTROL = """#!/bin/bash
if [ "$1" = -d ]; then echo "start on $CUDA_VISIBLE_DEVICES"; exit {start}; fi
read command
[ $command = quit ] && touch {stopped}
exit {running}
"""
PROGRAM = """
import os
from rsvae.accel import mps_daemon
mps_daemon.start()
print("jobs use", os.environ["CUDA_VISIBLE_DEVICES"], "CUDA_MPS_PIPE_DIRECTORY" in os.environ)
"""


@pytest.mark.parametrize(
    ("devices", "running", "start", "lines", "is_ours"),
    [
        ("2,5", 1, 0, ["start on 2,5", "jobs use 0,1 True"], True),
        ("GPU-a1", 1, 0, ["start on GPU-a1", "jobs use GPU-a1 True"], True),
        ("2", 0, 0, ["jobs use 2 False"], False),
        ("2", 1, 1, ["start on 2", "jobs use 2 False"], False),
    ],
)
def test_only_our_own_daemon_is_started_and_stopped(
    tmp_path, devices, running, start, lines, is_ours
):
    control, stopped = tmp_path / "nvidia-cuda-mps-control", tmp_path / "stopped"
    control.write_text(CONTROL.format(start=start, running=running, stopped=stopped))
    control.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{ENVIRONMENT['PATH']}", "CUDA_VISIBLE_DEVICES": devices}
    output = run(sys.executable, "-c", PROGRAM, env=env).splitlines()
    assert [line for line in output if "did not start" not in line] == lines
    assert stopped.exists() == is_ours
