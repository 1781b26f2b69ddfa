"""The training loop (`loop.py`), its trace, and the files of a run."""
