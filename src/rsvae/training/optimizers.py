"""Builds the optimizers, schedules their learning rates, and saves and loads their state."""

import inspect
import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from rsvae.config.settings import Settings
from rsvae.objectives.objective import Objective
from rsvae.util.errors import InputError, first_line


def for_objective(objective: Objective, settings: Settings) -> dict[str, Optimizer]:
    """Returns the optimizer `model` and, if the objective has a critic, the optimizer `critic`."""
    # `distance` is the penalty. If the user's penalty is a module, it is not trained.
    named = objective.named_parameters()
    trained = [value for name, value in named if not name.startswith(("critic.", "distance."))]
    built = {"model": _new(settings, trained, settings.learning_rate)}
    if (critic := objective.critic) is not None:
        built["critic"] = _new(settings, critic.parameters(), settings.critic_learning_rate)
    return built


def _new(settings: Settings, parameters: Iterable[nn.Parameter], rate: float) -> Optimizer:
    """Returns `settings.optimizer` for the trainable `parameters`, at the learning rate `rate`."""
    trainable = [parameter for parameter in parameters if parameter.requires_grad]
    kind, device = getattr(torch.optim, settings.optimizer.name), trainable[0].device
    arguments: dict[str, Any] = {"lr": rate}
    if "betas" in inspect.signature(kind).parameters:
        arguments["betas"] = settings.beta1, settings.beta2
    if settings.optimizer.is_adam:
        arguments["fused"] = True
        if device.type != "cpu":
            # A tensor, because a CUDA graph would keep a Python number at its first value.
            arguments |= {"lr": torch.tensor(rate, device=device), "capturable": True}
    group = {"params": trainable, "initial_lr": rate}
    optimizer: Optimizer = kind([group], **arguments | settings.optimizer.options)
    return optimizer


def check(settings: Settings) -> None:
    """Raises an InputError unless the optimizer exists and can take a step with its options."""
    name, weight = settings.optimizer.name, nn.Parameter(torch.ones(2))
    if name not in (names := [kind for kind in torch.optim.__all__ if kind[0].isupper()]):
        raise InputError(f"optimizer: {name!r} is not one of {', '.join(names)}")
    weight.grad = torch.ones(2)
    try:
        _new(settings, [weight], settings.learning_rate).step()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"optimizer: {name} cannot be used: {first_line(error)}") from None


def set_rate(optimizer: Optimizer, settings: Settings, epoch: int, elapsed: float) -> None:
    """Sets the learning rate for the next step, from the warm-up and the schedule.

    Args:
        optimizer: An optimizer from `for_objective`.
        settings: The run's settings.
        epoch: The number of complete epochs.
        elapsed: The number of epochs after that step, with the fraction of the current one.
    """
    factor = min(1, elapsed / settings.warmup_epochs) if settings.warmup_epochs else 1
    if settings.schedule == "cosine":
        factor *= (1 + math.cos(math.pi * epoch / settings.epochs)) / 2
    (group,) = optimizer.param_groups
    if not isinstance(group["lr"], Tensor):
        group["lr"] = factor * group["initial_lr"]
    elif factor != group.get("factor", 1):  # Saves a kernel launch in most steps.
        group["lr"].fill_(factor * group["initial_lr"])
        group["factor"] = factor


def state_of(optimizer: Optimizer) -> dict[str, Tensor]:
    """Returns the optimizer's tensors as INDEX/NAME, where INDEX counts the parameters."""
    states = optimizer.state_dict()["state"].items()
    return {f"{index}/{name}": value for index, state in states for name, value in state.items()}


def load_state(optimizer: Optimizer, tensors: dict[str, Tensor]) -> None:
    """Loads the tensors that `state_of` returned."""
    states: dict[int, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        index, name = key.split("/")
        parameter = optimizer.param_groups[0]["params"][int(index)]
        # Fused Adam assumes that its moments have the parameter's memory layout.
        like = parameter if value.ndim and value.shape == parameter.shape else value
        states.setdefault(int(index), {})[name] = torch.empty_like(like).copy_(value)
    optimizer.load_state_dict(optimizer.state_dict() | {"state": states})
