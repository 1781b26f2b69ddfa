"""What an experiment is: its config, its runs, and where their files go. Imports no torch."""
