"""Speed-ups that are swapped into plain networks and steps. They change only the rounding."""
