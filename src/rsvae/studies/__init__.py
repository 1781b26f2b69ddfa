"""Small experiments that need no training. Each module's `run` returns one table."""
