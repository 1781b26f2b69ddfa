"""A process that imports the large libraries once, and forks for each job on this machine.

Most jobs take less time than importing torch or matplotlib. Nothing of rsvae is imported ahead,
so a job still runs the code that is on disk when it starts. This file runs by its path:

    preloading.py serve DESCRIPTOR           of a listening socket, until its standard input closes
    preloading.py ask SOCKET ARGUMENT...     as `rsvae ARGUMENT...`
"""

import json
import os
import socket
import sys

LIBRARIES = (
    *("numpy", "pydantic.main", "yaml", "typer", "rich.progress", "psutil", "filelock", "jinja2"),
    *("pylatexenc.latexencode", "pooch", "PIL.Image", "pandas", "scipy.special", "torch"),
    *("matplotlib.figure", "matplotlib.backends.backend_pdf", "safetensors.torch"),
)


def ask(address: str, arguments: list[str]) -> int:
    """The job gets this process's streams, folder and environment, and ends if this one does."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"."], [0, 1, 2])
        request = {"arguments": arguments, "folder": os.getcwd(), "environment": {**os.environ}}  # noqa: PTH109
        connection.sendall(json.dumps(request).encode() + b"\n")
        if status := connection.recv(1):
            return status[0]
    print("error: the job was killed, perhaps for want of memory", file=sys.stderr)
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
    from pathlib import Path

    import numpy as np
    import torch

    def end_with_the_asker() -> None:
        connection.recv(1)
        os.kill(os.getpid(), signal.SIGTERM)

    status = 1
    try:
        for target, stream in enumerate(socket.recv_fds(connection, 1, 3)[1]):
            os.dup2(stream, target)
        request = json.loads(connection.makefile().readline())
        threading.Thread(target=end_with_the_asker, daemon=True).start()
        os.chdir(request["folder"])
        os.environ.clear()
        os.environ.update(request["environment"])
        torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS", "1")))
        # Else a user's code would draw the same numbers in every job.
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
            os._exit(status)  # Taking torch apart would cost as much as the job.


if __name__ == "__main__":
    if sys.argv[1] == "ask":
        sys.exit(ask(sys.argv[2], sys.argv[3:]))
    serve(int(sys.argv[2]))
