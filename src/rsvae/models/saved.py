"""Loads a trained model from its run folder."""

from pathlib import Path

import safetensors.torch
import torch

from rsvae.config import records
from rsvae.config.paths import WEIGHTS
from rsvae.config.settings import Architecture, Network
from rsvae.models.model import Model
from rsvae.util.errors import InputError


def load_run(
    run: str | Path, *, device: str | torch.device = "cpu", network: str | None = None
) -> Model:
    """Returns the trained model of a run, in evaluation mode.

    Args:
        run: The run's folder.
        device: The device to put the model on.
        network: `"FILE.py:NAME"`, required if the run used a network of your own. Loading
            never executes code that the run itself names.
    """
    run = Path(run).expanduser()
    record = records.read(run)
    if epoch := record.get("diverged_epoch"):
        raise InputError(f"{run} diverged in epoch {epoch}, so it has no weights")
    stored = {k: v for k, v in record["settings"].items() if k in Architecture.model_fields}
    if (recorded := Network.model_validate(stored["network"])).is_user_function:
        if network is None:
            raise InputError(
                f"{run} was trained with the network {recorded.name!r}. Loading it executes "
                "code, so name a copy that you trust with --network FILE.py:NAME "
                "(network= in Python)"
            )
        stored["network"] = {"name": network, **recorded.options}
    damaged = InputError(f"{run / WEIGHTS} is damaged, or belongs to another network")
    try:
        weights = safetensors.torch.load_file(run / WEIGHTS)
    except safetensors.SafetensorError as error:
        raise damaged from error
    architecture, shares = Architecture(**stored), weights.get("class_shares")
    if architecture.conditional != (shares is not None):
        raise damaged
    with torch.random.fork_rng(devices=[]):  # Keeps the caller's random state unchanged.
        model = Model(architecture, tuple(record["image_shape"]), shares)
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise damaged from error
    return model.to(device).eval()
