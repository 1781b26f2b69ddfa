"""Moved to `rsvae.config.experiment`."""

from rsvae.config.experiment import Experiment

differing, grid_keys = Experiment.differing_keys, Experiment.grid_keys
values_of, plotted = Experiment.setting_values, Experiment.grid_plots
