"""Settings in words, for readers who have not seen the config."""

from typing import Any

from rsvae.config import grids
from rsvae.config.registry import OBJECTIVES
from rsvae.config.settings import Penalty, Settings

# By the penalty's name or, where there is none, the objective's.
TERMS = {
    "energy": "RS",
    "sobolev": "RS, Sobolev",
    "sliced_wasserstein": "SW",
    "cramer_wold": "CW",
    "mmd": "MMD",
    "sigreg": "SIGReg",
    "adversarial": "a critic of codes",
    "vae": "KL",
    "avb": "KL by a critic",
    "gan": "the GAN loss",
    "wgan": "the WGAN-GP loss",
}
# By a setting's name and value. Others are spelt as "NAME VALUE".
CHOICES: dict[tuple[str, Any], str] = {
    ("normal", "paper"): "equation 20",
    ("normal", "coarse"): "equation 30",
    ("normal", "exact"): "exact",
    ("unbiased", True): "unbiased",
    ("unbiased", False): "biased",
    ("cost", "squared"): "squared error",
    ("cost", "absolute"): "absolute error",
    ("cost", "bernoulli"): "Bernoulli cost",
    ("cost", "gaussian"): "Gaussian cost",
    ("encoder", "deterministic"): "deterministic encoder",
    ("encoder", "gaussian"): "Gaussian encoder",
    ("encoder", "implicit"): "implicit encoder",
    ("encoder", "none"): "no encoder",
    ("schedule", "constant"): "constant rate",
    ("schedule", "cosine"): "decaying rate",
    ("image_penalty", "patches"): "RS between patches",
    ("image_penalty", "critic"): "a critic of images",
    ("critic_norm", "spectral"): "spectral norm",
    ("critic_norm", "none"): "no spectral norm",
    ("cost_weight", 0): "no cost",
    ("average", 0): "no average",
}
NUMBERS = {
    "weight": "λ = {}",
    "image_weight": "μ = {}",
    "beta": "β = {}",
    "s": "s = {}",
    "beta1": "Adam's β₁ = {}",
    "beta2": "Adam's β₂ = {}",
    "batch_size": "batch {}",
    "learning_rate": "rate {}",
    "average": "weights averaged at {}",
    "image_ramp": "ramp of {} epochs",
    "patch_weight": "patches at weight {}",
    "critic_learning_rate": "critic's rate {}",
    "critic_steps": "{} critic steps",
    "directions": "{} directions",
    "latent_dim": "N = {}",
    "epochs": "{} epochs",
    "precision": "{}",
}


def of_setting(key: str, value: Any) -> str:
    name, spelt = key.rpartition(".")[2], grids.spelt(value)
    if name in ("penalty", "objective"):
        return TERMS.get(value, spelt)
    if not isinstance(value, list) and (name, value) in CHOICES:
        return CHOICES[name, value]
    return NUMBERS[name].format(spelt) if name in NUMBERS else f"{grids.setting_label(key)} {spelt}"


def of_term(settings: Settings) -> str:
    """What makes a model generate: its penalty, with the options that it sets, or its objective."""
    if not OBJECTIVES[settings.objective].has_penalty:
        return of_setting("objective", settings.objective)
    penalty = settings.penalty
    defaults = Penalty(name=penalty.name).completed().options
    # RS has three forms, so even the default one is named.
    options = (k for k, v in penalty.options.items() if v != defaults.get(k) or k == "normal")
    words = (of_setting(key, penalty.options[key]) for key in options)
    return ", ".join([of_setting("penalty", penalty.name), *words])


def of_changes(base: Settings, variant: Settings, ignored: tuple[str, ...] = ()) -> list[str]:
    """A setting that the variant brings into effect counts only if it is not the base's too."""
    old, new = base.in_effect(), variant.in_effect()
    unused = base.model_dump()
    changed = (key for key, value in new.items() if old.get(key, unused.get(key)) != value)
    kept = [key for key in changed if key.partition(".")[0] not in ignored]
    if "image_penalty" in kept:
        kept = [*dict.fromkeys(["image_penalty", "image_weight", *kept])]
    if "penalty" in kept:
        others = (key for key in kept if not key.startswith("penalty"))
        return [of_term(variant), *(of_setting(key, new[key]) for key in others)]
    words = [of_setting(key, new[key]) for key in kept]
    return [*words, "no term on images"] if "image_penalty" in old.keys() - new.keys() else words
