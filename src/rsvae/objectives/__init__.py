"""The training losses. The paper's is in `transport.py`."""
