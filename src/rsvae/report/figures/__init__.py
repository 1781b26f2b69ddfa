"""The figures of any experiment. Each function reads result files and returns one figure."""
