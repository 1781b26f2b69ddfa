"""Each function here reads result files and returns one figure."""
