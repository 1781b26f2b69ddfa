"""An experiment's config, its runs, and the paths of their files. Imports no torch."""
