"""What Turinici (2021) reports, and the protocol that it was obtained with."""

from typing import Any

DATASETS = {"mnist": "MNIST", "fashion_mnist": "Fashion-MNIST", "cifar10": "CIFAR-10"}
TABLE1_MODELS = ("rs", "sw", "cw")
ABLATIONS = ("reconstruction_only", "latent_only")
# The cookbook's models, and the RS run of the same length that they are compared with.
COOKBOOK = ("rs_short", "wae_gan", "wae_mmd", "aae", "vae", "avb", "gan", "wgan")

EPOCHS, SAMPLES = 500, 10_000
# The paper reads its ablations at this epoch, and its correlations from this epoch on.
SETTLED = 100
# The author's code adds this to equation 20, so the paper's distances include it.
OFFSET = 0.02
WEIGHT = 100  # λ

FID = {
    "mnist": {"rs": 29, "sw": 30, "cw": 28},
    "fashion_mnist": {"rs": 59, "sw": 59, "cw": 53},
    "cifar10": {"rs": 117, "sw": 120, "cw": 118},
}
# From Tabor et al. (2018), as table 1 quotes them.
EARLIER_FID = {
    "mnist": {"sw": "25–30", "cw": "24"},
    "fashion_mnist": {"sw": "62–74", "cw": "57"},
    "cifar10": {"sw": "120–142", "cw": "120"},
}
# The second distance that the paper plots beside RS, and Pearson's r of the two.
CORRELATION = {"mnist": ("sw", 0.64), "fashion_mnist": ("cw", 0.83), "cifar10": ("sw", 0.67)}
RANDOM_IMAGE_ERROR = {"mnist": 105.70, "fashion_mnist": 135.84, "cifar10": 379.50}
# By latent dimension.
NORMAL_POINT_DISTANCE = {8: 3.88, 64: 11.26}

# How each run's settings differ from the defaults of `Settings`, which are the paper's.
DATASET_PROTOCOL: dict[str, dict[str, Any]] = {
    "mnist": {"network": "dense", "latent_dim": 8},
    "fashion_mnist": {"network": "dense", "latent_dim": 8},
    "cifar10": {"network": "conv", "latent_dim": 64, "batch_size": 391},
}
MODEL_PROTOCOL: dict[str, dict[str, Any]] = {
    "rs": {"penalty": {"normal": "paper"}},
    "rs_coarse": {"penalty": {"normal": "coarse"}},
    "sw": {"penalty": "sliced_wasserstein"},
    "cw": {"penalty": "cramer_wold"},
    "reconstruction_only": {"penalty": {"normal": "paper"}, "weight": 0},
    "latent_only": {"penalty": {"normal": "paper"}, "cost_weight": 0},
}

# The distances of the study `distance_costs`, under the names of the models that use them.
DISTANCES = {
    "rs_exact": "RS exact",
    "rs": "RS, equation 20",
    "rs_coarse": "RS, equation 30",
    "rs_h1": "RS H¹",
    "cw": "CW",
    "sw": "SW",
    "wae_mmd": "MMD",
}
