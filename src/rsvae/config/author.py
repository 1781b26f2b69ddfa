"""The two networks that Gabriel Turinici published with the paper's code, under the GPL."""

from typing import TYPE_CHECKING

from rsvae.config.settings import Settings

if TYPE_CHECKING:
    from rsvae.util.downloads import Download

REPOSITORY = (
    "https://raw.githubusercontent.com/gabriel-turinici/radon_sobolev_vae/"
    "7958eec5db291fa3208542e69b6e28af02ef3d6c/"
)
# By dataset: how its file's name starts, and the file's SHA-256.
FILES = {
    "mnist": ("mnist", "4a5622e0465bde418f99d5b8858a2b4ba6defd49acf4479b1306b89d32f034cf"),
    "fashion_mnist": ("fmnist", "975d1272528d7cc05584b35eb466f290952f54bf6f94c3bff39a83a89fbe25c8"),
}
PROTOCOL = {"network": "dense", "latent_dim": 8, "penalty": {"normal": "paper"}}


def has_weights(source: str, settings: Settings) -> bool:
    """Whether one of them is of these images and settings."""
    theirs = Settings.model_validate(PROTOCOL | {"weights": "author", "seed": settings.seed})
    return source in FILES and settings == theirs


def download(source: str) -> "Download":
    from rsvae.util.downloads import Download  # Reading a config needs no HTTP library.

    start, sha256 = FILES[source]
    name = f"{start}_encoder_decoder_weights.pkl"
    return Download(name, (REPOSITORY,), ("turinici",), f"sha256:{sha256}")
