"""Result files to figures, tables and the paper. Nothing here imports torch."""
