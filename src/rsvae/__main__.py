"""`python -m rsvae`. The workflow runs this file by its path, also in conda environments."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # Last, so that an environment without rsvae finds it here and still uses its own libraries.
    sys.path.append(str(Path(__file__).parents[1]))
    from rsvae.cli import main

    main()
