"""The training loop (`loop.py`), its state and trace, and the files of a run."""
