"""`python -m rsvae`. The workflow runs its snapshot's copy of this file by path."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # The workflow's jobs must use the snapshot that holds this file, not an installed rsvae.
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from rsvae.cli import main

    main()
