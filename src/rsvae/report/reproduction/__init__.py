"""What only the reproduction of Turinici's paper needs: its values, claims and figures."""
