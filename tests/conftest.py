import os

import pytest

# Test files run side by side, a core each.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    """No test reads or fills the user's cache of downloads."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs `rsvae` in this process. Returns its output, or the line that it exits with."""
    from rsvae import runtime
    from rsvae.cli import main

    monkeypatch.setattr(runtime, "prepare", runtime.choose_device)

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
