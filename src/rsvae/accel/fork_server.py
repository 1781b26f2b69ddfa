"""A server that imports the large libraries once, and forks for each local job.

Most jobs take less time than importing torch or matplotlib. The server imports nothing of rsvae.
This file is run by its path:

    fork_server.py serve DESCRIPTOR           serves a listening socket until its stdin closes
    fork_server.py ask SOCKET ARGUMENT...     acts as `rsvae ARGUMENT...`
"""

import json
import os
import socket
import sys
from pathlib import Path

LIBRARIES = (
    *("numpy", "pydantic.main", "yaml", "typer", "rich.progress", "psutil", "filelock", "jinja2"),
    *("pylatexenc.latexencode", "pooch", "PIL.Image", "pandas", "scipy.special", "torch"),
    *("matplotlib.figure", "matplotlib.backends.backend_pdf", "safetensors.torch", "torch._dynamo"),
    "sklearn.linear_model",
)


def start(package: Path) -> list[str]:
    """Start the server from this copy of the package, and return the command that runs a job."""
    import atexit
    import shutil
    import subprocess
    import tempfile

    script = str(package / "accel" / Path(__file__).name)
    # Only this user can enter the folder. TMPDIR's path may be too long for a socket.
    folder = tempfile.mkdtemp(prefix="rsvae-", dir="/tmp")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/jobs")
        listener.listen(256)
        server = subprocess.Popen(
            [sys.executable, "-P", script, "serve", str(listener.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env=os.environ | {"OMP_NUM_THREADS": "1"},  # A fork would lose any threads.
        )
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    atexit.register(server.terminate)
    return [sys.executable, "-I", "-S", script, "ask", address]


def ask(address: str, arguments: list[str]) -> int:
    """Run a job with this process's streams, folder and environment, and return its status."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"."], [0, 1, 2])
        request = {"arguments": arguments, "folder": os.getcwd(), "environment": {**os.environ}}  # noqa: PTH109
        connection.sendall(json.dumps(request).encode() + b"\n")
        if status := connection.recv(1):
            return status[0]
    print("error: the job was killed, perhaps because memory ran out", file=sys.stderr)
    return 1


def serve(descriptor: int) -> None:
    import gc
    import select
    import signal
    from importlib import import_module

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Snakemake decides when this ends.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(fileno=descriptor)
    gc.disable()
    for library in LIBRARIES:
        import_module(library)
    gc.freeze()  # Collecting these objects would copy their pages in every fork.
    gc.enable()
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as connection:
            if not os.fork():
                listener.close()
                signal.signal(signal.SIGINT, signal.default_int_handler)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                _work(connection)


def _work(connection: socket.socket) -> None:
    import atexit
    import runpy
    import signal
    import threading
    import traceback

    import numpy as np
    import torch

    def stop_when_the_client_does() -> None:
        connection.recv(1)
        os.kill(os.getpid(), signal.SIGTERM)

    status = 1
    try:
        for target, stream in enumerate(socket.recv_fds(connection, 1, 3)[1]):
            os.dup2(stream, target)
        request = json.loads(connection.makefile().readline())
        threading.Thread(target=stop_when_the_client_does, daemon=True).start()
        os.chdir(request["folder"])
        os.environ.clear()
        os.environ.update(request["environment"])
        torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS", "1")))
        # Without this, a user's code would draw the same numbers in every job.
        np.random.seed()  # noqa: NPY002
        sys.argv[1:] = request["arguments"]
        runpy.run_path(str(Path(__file__).parents[1] / "__main__.py"), run_name="__main__")
    except SystemExit as stop:
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
        else:
            status = int(stop.code or 0)
    except BaseException:
        traceback.print_exc()
    finally:
        try:
            atexit._run_exitfuncs()
            sys.stdout.flush()
            connection.send(bytes([status]))
        finally:
            os._exit(status)  # Python's normal exit would take as long as the job.


if __name__ == "__main__":
    if sys.argv[1] == "ask":
        sys.exit(ask(sys.argv[2], sys.argv[3:]))
    serve(int(sys.argv[2]))
