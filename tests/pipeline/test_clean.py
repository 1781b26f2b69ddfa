"""The sizes that `rsvae clean` lists."""

from rsvae.pipeline.clean import sizes


def test_clean_counts_only_the_space_that_it_frees(tmp_path):
    for name, size in (("twice", 1000), ("also kept", 50)):
        (tmp_path / name).write_bytes(bytes(size))
        (tmp_path / f"{name} linked").hardlink_to(tmp_path / name)
    listed = [tmp_path / name for name in ("twice", "twice linked", "also kept")]
    assert sum(sizes({path: [path] for path in listed}).values()) == 1000
