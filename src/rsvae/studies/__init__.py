"""Small experiments that need no training. Each module's `run` returns one table."""

STUDIES = ("geodesic", "xi_curves", "distance_costs", "statements")
