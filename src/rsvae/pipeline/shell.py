"""The shell commands of the rules, and the `rsvae` that they call."""

import atexit
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile

from rsvae.config.schema import Config
from rsvae.util.code_hashes import PACKAGE

PRELOADING = PACKAGE / "accel/fork_server.py"


def step(kind: str, *, quiet: bool = False) -> str:
    """The command of a rule whose jobs are steps of that kind."""
    to_log = ">{log:q} 2>&1" if quiet else "2>&1 | tee {log:q}"
    return f"rsvae step make --kind {kind} --log {{log:q}} {{output:q}} {to_log}"


def prefix(config: Config, *, conda: bool = False, preloaded: bool = False) -> str:
    """Defines `rsvae` for every job, and hands it the config."""
    words = ["python" if conda else sys.executable, "-P", str(PACKAGE / "__main__.py")]
    # Other systems' libraries do not survive a fork.
    if preloaded and not conda and sys.platform == "linux":
        words = [sys.executable, "-I", "-S", str(PRELOADING), "ask", _start_preloading()]
    values = shlex.quote(config.model_dump_json(exclude_unset=True))
    function = f'rsvae() {{ {shlex.join(words)} "$@"; }}'
    text = f"set -euo pipefail; export RSVAE_CONFIG={values}; {function}; "
    return text.replace("{", "{{").replace("}", "}}")  # Snakemake formats it.


def _start_preloading() -> str:
    """Returns its socket, in a folder that only this user can enter."""
    # Not under TMPDIR, whose path may be longer than a socket's can be.
    folder = tempfile.mkdtemp(prefix="rsvae-", dir="/tmp")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/jobs")
        listener.listen(256)
        server = subprocess.Popen(
            [sys.executable, "-P", PRELOADING, "serve", str(listener.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env=os.environ | {"OMP_NUM_THREADS": "1"},  # A fork would lose any threads.
        )
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    atexit.register(server.terminate)
    return address
