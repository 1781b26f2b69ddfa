"""Downloads from a real server on loopback, and the readers of the published formats."""

import gzip
import hashlib
import io
import pickle
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from support import blobs

from rsvae.data import datasets, load_images, load_labels, open_images
from rsvae.data.prepare import random_image_error
from rsvae.util import downloads as download
from rsvae.util.downloads import Download, fetch
from rsvae.util.errors import InputError

CONTENT = np.random.default_rng(0).bytes(2**18)
# Seconds. The server shares this process, so garbage collection can delay it.
TIMEOUT = 3


class Mirror(BaseHTTPRequestHandler):
    """`ranges` sends what is asked for, but fails as the server's list of `faults` says."""

    def do_GET(self):
        kind = self.path.split("/")[1]
        self.server.asked.append(kind)
        start = 0
        if kind == "ranges":
            start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=")[:-1])
            self.server.starts.append(start)
            kind = self.server.faults.pop(0) if self.server.faults else "good"
        if kind == "forbidden" or start >= len(self.server.body):
            self.send_error(403 if kind == "forbidden" else 416)
            return
        body = b"<html>log in</html>" if kind == "html" else self.server.body[start:]
        self.send_response(206 if start and kind != "html" else 200)
        self.send_header("Content-Type", "text/html" if kind == "html" else "application/gzip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2])
        if kind == "stalls":
            time.sleep(2 * TIMEOUT)
        elif kind != "cut":
            time.sleep(0.1)
            self.wfile.write(body[len(body) // 2 :])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "cache_dir", lambda: tmp_path / "cache")
    monkeypatch.setattr(download, "TIMEOUT", TIMEOUT)
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.body, server.asked, server.faults, server.starts = CONTENT, [], [], []
        server.mirrors = lambda *kinds: tuple(
            f"http://127.0.0.1:{server.server_port}/{k}/" for k in kinds
        )
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def published(server, *kinds):
    checksum = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"
    return Download("file.bin", server.mirrors(*kinds), ("set",), checksum)


@pytest.mark.end_to_end
def test_the_next_mirror_is_tried_after_a_bad_one(server):
    kinds = ["stalls", "forbidden", "html", "cut", "good"]
    assert fetch(published(server, *kinds)).read_bytes() == CONTENT
    # A mirror that sent something is asked for the rest, until that brings nothing more.
    assert server.asked == ["stalls", "stalls", "forbidden", "html", "cut", "cut", "good"]
    assert not list(download.cache_dir().rglob("*.part"))


@pytest.mark.end_to_end
def test_a_stalled_download_resumes_and_shows_progress(server, monkeypatch, capsys):
    monkeypatch.setattr("rsvae.util.progress.SECONDS_BETWEEN_LINES", 0)
    server.faults = ["stalls", "cut"]
    assert fetch(published(server, "ranges")).read_bytes() == CONTENT
    assert server.starts == [0, 2**17, 2**17 + 2**16]
    assert f"file.bin {2**17 + 2**16}/{2**18}" in capsys.readouterr().err


@pytest.mark.parametrize("fault", ["forbidden", "html"])
def test_the_next_command_resumes_a_failed_download(server, fault):
    server.faults = ["cut", fault]
    with pytest.raises(InputError, match="Run again to resume"):
        fetch(published(server, "ranges"))
    assert fetch(published(server, "ranges")).read_bytes() == CONTENT
    assert server.starts == [0, 2**17, 2**17]


@pytest.mark.parametrize(
    ("left", "starts"),
    [(CONTENT, [2**18]), (b"wrong", [5, 0]), (CONTENT + b"!", [2**18 + 1, 0])],
    ids=["whole", "wrong", "too long"],
)
def test_a_partial_file_from_an_earlier_command_is_verified(server, tmp_path, left, starts):
    (tmp_path / "cache/set").mkdir(parents=True)
    (tmp_path / "cache/set/file.bin.0.part").write_bytes(left)
    assert fetch(published(server, "ranges")).read_bytes() == CONTENT
    assert server.starts == starts


def test_without_a_good_mirror_the_error_says_where_to_put_the_file(server, tmp_path):
    wanted = published(server, "forbidden", "cut")
    with pytest.raises(InputError) as error:
        fetch(wanted)
    for part in (*wanted.mirrors, "403", str(tmp_path / "cache/set/file.bin"), "data_dirs"):
        assert part in str(error.value)
    assert not list((tmp_path / "cache").rglob("*.bin"))


def test_jobs_that_download_at_once_share_one_whole_file(server):
    with ThreadPoolExecutor(3) as jobs:
        contents = list(jobs.map(lambda _: fetch(published(server, "good")).read_bytes(), range(3)))
    assert contents == [CONTENT] * 3
    assert server.asked == ["good"]


def test_data_dirs_come_first_and_a_file_with_the_wrong_checksum_is_skipped(server, tmp_path):
    for folder, content in (("other", b"another dataset"), ("ours", CONTENT)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "file.bin").write_bytes(content)
    found = fetch(published(server, "good"), [tmp_path / "other", tmp_path / "ours"])
    assert found == tmp_path / "ours/file.bin"
    assert server.asked == []


def test_a_repackaged_gzip_file_is_verified_by_its_content(server):
    server.body = gzip.compress(CONTENT, 1)
    assert fetch(replace(published(server, "good"), decompress=True)).read_bytes() == server.body


def cifar_archive(batches):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, batch in batches.items():
            member = tarfile.TarInfo(f"cifar-10-batches-py/{name}")
            member.size = len(content := pickle.dumps(batch, protocol=2))
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def test_cifar10_in_its_official_format(server, monkeypatch):
    images = blobs(12, (3, 32, 32))
    parts = {"data_batch_2": images[4:8], "test_batch": images[8:], "data_batch_1": images[:4]}
    batches = {
        name: {"data": x.reshape(4, -1), "labels": [0, 1, 2, 3]} for name, x in parts.items()
    }
    server.body = cifar_archive(batches | {"batches.meta": {}})
    checksum = f"md5:{hashlib.md5(server.body).hexdigest()}"
    local = replace(
        datasets.DATASETS["cifar10"][0], mirrors=server.mirrors("good"), checksum=checksum
    )
    monkeypatch.setitem(datasets.DATASETS, "cifar10", [local])
    np.testing.assert_array_equal(load_images("cifar10", data_dirs=[]), images[:8])
    np.testing.assert_array_equal(load_images("cifar10:test", data_dirs=[]), images[8:])


def test_cifar10_as_torchvision_leaves_it(server, monkeypatch, tmp_path):
    images, listed = blobs(12, (3, 32, 32)), []
    (tmp_path / "cifar-10-batches-py").mkdir()
    for number, file in enumerate(datasets.CIFAR_BATCHES):
        batch = {"data": images.reshape(6, 2, -1)[number], "labels": [number, 0]}
        (tmp_path / "cifar-10-batches-py" / file.name).write_bytes(content := pickle.dumps(batch))
        listed.append(replace(file, checksum=f"md5:{hashlib.md5(content).hexdigest()}"))
    monkeypatch.setattr(datasets, "CIFAR_BATCHES", listed)
    archive = replace(datasets.DATASETS["cifar10"][0], mirrors=server.mirrors("good"))
    monkeypatch.setitem(datasets.DATASETS, "cifar10", [archive])
    np.testing.assert_array_equal(load_images("cifar10", data_dirs=[tmp_path]), images[:10])
    assert load_labels("cifar10:test", data_dirs=[tmp_path]).tolist() == [5, 0]
    assert server.asked == []


def test_cifar10_with_another_checksum_is_never_unpickled(server, monkeypatch, tmp_path, capsys):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    server.body = cifar_archive({"data_batch_1": Marker()})
    local = replace(datasets.DATASETS["cifar10"][0], mirrors=server.mirrors("good"))
    monkeypatch.setitem(datasets.DATASETS, "cifar10", [local])
    (tmp_path / local.name).write_bytes(server.body)
    for file in datasets.CIFAR_BATCHES:
        (tmp_path / file.name).write_bytes(pickle.dumps(Marker()))
    with pytest.raises(InputError, match="wrong checksum"):
        load_images("cifar10", data_dirs=[tmp_path])
    assert "data_batch_1 (wrong checksum)" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_the_urls_and_checksums_match_torchvision():
    from torchvision.datasets import CIFAR10, MNIST, FashionMNIST

    for name, peer in (("mnist", MNIST), ("fashion_mnist", FashionMNIST)):
        ours = [(file.name, list(file.mirrors)) for file in datasets.DATASETS[name]]
        assert ours == [(file, peer.mirrors) for file, _ in peer.resources]
    (cifar,) = datasets.DATASETS["cifar10"]
    assert (cifar.mirrors[0] + cifar.name, cifar.checksum) == (
        CIFAR10.url,
        f"md5:{CIFAR10.tgz_md5}",
    )
    assert [(file.folders[0], file.name, file.checksum) for file in datasets.CIFAR_BATCHES] == [
        (CIFAR10.base_folder, name, f"md5:{md5}")
        for name, md5 in CIFAR10.train_list + CIFAR10.test_list
    ]


@pytest.mark.skipif(
    not Path("/usr/share/datasets/fashion-mnist").exists(),
    reason="needs Debian's dataset-fashion-mnist",
)
def test_real_fashion_mnist_has_the_papers_pixel_variance():
    train, test = open_images("fashion_mnist").split()
    assert (len(train), len(test), train.shape) == (60_000, 10_000, (1, 28, 28))
    assert random_image_error(test.load()) == pytest.approx(135.84, abs=0.005)
