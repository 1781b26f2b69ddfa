"""WGAN with gradient penalty (Gulrajani et al., 2017): equation 4 of the cookbook report."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from rsvae.config.settings import Settings
from rsvae.models.conditional import call
from rsvae.models.model import Model
from rsvae.objectives import critics
from rsvae.objectives.objective import Objective


class Wgan(Objective):
    """Minimises W₁, estimated by the critic's mean on real minus generated images."""

    critic: nn.Module

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        self.critic = critics.image_critic(model)

    def loss(self, images: Tensor) -> Tensor:
        scores: Tensor = self.critic(self.generated(images), self.condition(images))
        return -scores.float().mean()

    def critic_loss(self, images: Tensor) -> Tensor:
        with torch.no_grad():
            generated = self.generated(images)
        fraction = torch.rand(len(images), 1, 1, 1, device=images.device)
        points, labels = torch.lerp(images, generated, fraction), self.condition(images)
        penalty: Tensor = gradient_penalty(lambda x: call(self.critic, x, labels), points)
        on_real, on_generated = critics.on_both(self.critic, images, generated, labels)
        return (on_generated - on_real).mean() + self.settings.weight * penalty


# Compiled code has no second derivative, so it would lose the penalty's gradient.
@torch.compiler.disable  # type: ignore[untyped-decorator]
def gradient_penalty(critic: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
    """Returns the mean of (|∇critic| − 1)² over the points."""
    points = points.detach().requires_grad_()
    (gradients,) = torch.autograd.grad(critic(points).sum(), points, create_graph=True)
    penalty: Tensor = (torch.linalg.vector_norm(gradients.flatten(1), dim=1) - 1).square().mean()
    return penalty
