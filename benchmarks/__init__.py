"""Speed and memory benchmarks, each with a peer timed in the same run: `make benchmark`."""

import os

# As in the workflow's jobs. It must be set before torch is imported.
os.environ.setdefault("OMP_NUM_THREADS", "1")
