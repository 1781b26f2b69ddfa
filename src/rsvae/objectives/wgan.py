"""The Wasserstein GAN, equation 4 of the report, with the penalty of Gulrajani et al. (2017)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from rsvae.config.settings import Settings
from rsvae.models.model import Model
from rsvae.objectives import critics
from rsvae.objectives.objective import Objective


class Wgan(Objective):
    """The critic's gap between real and generated images estimates W₁."""

    critic: nn.Module

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        self.critic = critics.image_critic(model)

    def loss(self, images: Tensor) -> Tensor:
        scores: Tensor = self.critic(self.generated(images))
        return -scores.float().mean()

    def critic_loss(self, images: Tensor) -> Tensor:
        with torch.no_grad():
            generated = self.generated(images)
        share = torch.rand(len(images), 1, 1, 1, device=images.device)
        penalty = gradient_penalty(self.critic, torch.lerp(images, generated, share))
        on_real, on_generated = critics.judge(self.critic, images, generated)
        return (on_generated - on_real).mean() + self.settings.weight * penalty


def gradient_penalty(critic: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
    """E (|∇f| − 1)² at the points."""
    # A compiled graph has no second derivative, so the penalty's gradient would be lost. As a
    # decorator, `disable` would import the compiler in every run.
    compute = torch.compiler.disable(_penalty) if torch.compiler.is_compiling() else _penalty
    penalty: Tensor = compute(critic, points)
    return penalty


def _penalty(critic: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
    points = points.detach().requires_grad_()
    (slopes,) = torch.autograd.grad(critic(points).sum(), points, create_graph=True)
    penalty: Tensor = (torch.linalg.vector_norm(slopes.flatten(1), dim=1) - 1).square().mean()
    return penalty
