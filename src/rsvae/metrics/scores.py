"""Every score of two sets of features, named after the network that made them."""

from rsvae.errors import InputError
from rsvae.metrics import frechet_distance, kernel_distance, precision_recall
from rsvae.metrics.features import Features
from rsvae.score_names import metric_name


def scores(real: Features, generated: Features) -> dict[str, float]:
    if real.origin != generated.origin:
        raise InputError(f"features from {real.origin} and {generated.origin} cannot be compared")
    a, b = real.values.double(), generated.values.double()
    values = {"fd": frechet_distance(a, b)}
    values["kd"], values["kd_se"] = kernel_distance(a, b)
    values["precision"], values["recall"] = precision_recall(a, b)
    return {metric_name(real.origin["network"], score): value for score, value in values.items()}
