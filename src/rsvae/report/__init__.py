"""Turn result files into figures, tables, a web page and the paper, without importing torch."""
