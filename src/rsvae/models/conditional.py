"""`conditional: true`: wrappers that give any trunk and decoder the label as a second input."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rsvae.util.errors import InputError

# The size of the label's embedding, which the decoder gets after the latent.
EMBEDDING_DIM = 32


class ConditionalTrunk(nn.Module):
    """Adds a dense layer of `outputs` units, whose inputs are the trunk's output and the label."""

    def __init__(self, trunk: nn.Module, features: int, outputs: int, classes: int) -> None:
        super().__init__()
        self.trunk, self.dense = trunk, nn.Linear(features, outputs)
        self.embedding, self.activation = nn.Embedding(classes, outputs), nn.ReLU(inplace=True)
        nn.init.normal_(self.embedding.weight, std=0.1)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        outputs: Tensor = self.activation(self.dense(self.trunk(images)) + self.embedding(labels))
        return outputs


class ConditionalDecoder(nn.Module):
    """Appends the label's embedding to the latent, and passes both to the decoder as one vector."""

    def __init__(self, decoder: nn.Module, classes: int) -> None:
        super().__init__()
        self.decoder, self.embedding = decoder, nn.Embedding(classes, EMBEDDING_DIM)

    def forward(self, latents: Tensor, labels: Tensor) -> Tensor:
        logits: Tensor = self.decoder(torch.cat([latents, self.embedding(labels)], dim=1))
        return logits


def class_shares(labels: Tensor, test_labels: Tensor) -> Tensor:
    """Returns each class's share of the training images, after checking that all have a label."""
    for kind, values in (("training", labels), ("test", test_labels)):
        if missing := int((values < 0).sum()):
            raise InputError(
                f"`conditional: true` needs a label for every image, but {missing:,} of the "
                f"{len(values):,} {kind} images have none: label them, or remove `conditional`"
            )
    return labels.bincount(minlength=int(test_labels.max()) + 1) / len(labels)


def checked_labels(labels: Any, count: int, classes: int) -> Tensor | None:
    """Returns `count` class numbers, given one label or `count`. Returns None if `classes` is 0."""
    if not classes:
        if labels is not None:
            raise InputError("this model takes no labels: train one with `conditional: true`")
        return None
    if labels is None:
        raise InputError(f"this model is conditional: pass labels from 0 to {classes - 1}")
    values = np.asarray(labels.cpu() if isinstance(labels, Tensor) else labels)
    if values.dtype.kind not in "iu" or values.shape not in ((), (count,)):
        raise InputError(
            f"expected one class number or {count:,} of them as labels, "
            f"got {values.dtype} of shape {values.shape}"
        )
    if (unknown := values[(values < 0) | (values >= classes)]).size:
        raise InputError(f"the model has classes 0 to {classes - 1}, got the label {unknown[0]}")
    return torch.from_numpy(values.astype(np.int64)).expand(count)


def call(network: nn.Module, inputs: Tensor, labels: Tensor | None) -> Tensor:
    """Returns the network's output. `labels` is None for a network that is not conditional."""
    outputs: Tensor = network(inputs) if labels is None else network(inputs, labels)
    return outputs
