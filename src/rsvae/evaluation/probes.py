"""How much of the classes a linear function of the codes can tell."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

Floats = NDArray[np.floating[Any]]
# In `class_plane`, the weight of the codes' own spread beside that of the classes' centres.
SPREAD_WEIGHT = 0.03
SPREAD_CODES = 1000


class Labelled(NamedTuple):
    codes: Floats
    labels: NDArray[np.int64]
    """−1 for an image without a class."""

    def with_class(self) -> "Labelled":
        return Labelled(self.codes[self.labels >= 0], self.labels[self.labels >= 0])


def linear_probe(train: Labelled, test: Labelled) -> dict[str, float]:
    """The test accuracy of logistic regression on standardised codes. Empty without two classes."""
    train, test = train.with_class(), test.with_class()
    classes, targets = np.unique(train.labels, return_inverse=True)
    if len(classes) < 2 or not len(test.labels):
        return {}
    mean, spread = train.codes.mean(0, np.float64), train.codes.std(0, np.float64)
    spread[spread == 0] = 1
    weights, biases = _logistic_regression((train.codes - mean) / spread, targets, len(classes))
    predicted = classes[((test.codes - mean) / spread @ weights + biases).argmax(1)]
    accuracy = float(np.mean(predicted == test.labels))
    return {"accuracy": accuracy, "train_images": len(targets), "test_images": len(predicted)}


def class_plane(train: Labelled) -> Floats:
    """Two orthonormal directions, as columns, along which the classes' centres lie farthest apart.

    Codes that follow N(0, I) have no principal components. Those decide only what the classes
    leave open: the second direction with two classes, and both with none.
    """
    if train.codes.shape[1] == 2:
        return np.eye(2)
    codes = train.codes - train.codes.mean(0, np.float64)
    rows = [SPREAD_WEIGHT * codes[:SPREAD_CODES] / len(codes[:SPREAD_CODES]) ** 0.5]
    for label in np.unique(train.with_class().labels):
        members = train.labels == label
        rows.append(codes[members].mean(0, keepdims=True) * members.mean() ** 0.5)
    return np.linalg.svd(np.concatenate(rows), full_matrices=False).Vh[:2].T


def _logistic_regression(
    inputs: Floats, targets: NDArray[np.intp], classes: int
) -> tuple[Floats, Floats]:
    """Minimises the summed cross-entropy plus half the weights' squared norm."""
    count, dimensions = inputs.shape

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        weights, biases = flat[classes:].reshape(dimensions, classes), flat[:classes]
        logs = special.log_softmax(inputs @ weights + biases, axis=1)
        loss = np.square(weights).sum() / 2 - logs[np.arange(count), targets].sum()
        errors = np.exp(logs)
        errors[np.arange(count), targets] -= 1
        gradient = np.concatenate([errors.sum(0), (inputs.T @ errors + weights).ravel()])
        return float(loss / count), gradient / count

    start = np.zeros((dimensions + 1) * classes)
    best = optimize.minimize(
        loss_and_gradient,
        start,
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": 300, "gtol": 1e-4},
    ).x
    return best[classes:].reshape(dimensions, classes), best[:classes]
