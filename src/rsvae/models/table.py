"""The objectives by name. The models, which are settings of these, are in config.yaml."""

from rsvae.models.avb import Avb
from rsvae.models.gan import Gan
from rsvae.models.objective import Objective
from rsvae.models.transport import Transport
from rsvae.models.vae import Vae
from rsvae.models.wgan import Wgan

OBJECTIVES: dict[str, type[Objective]] = {
    "transport": Transport,
    "vae": Vae,
    "avb": Avb,
    "gan": Gan,
    "wgan": Wgan,
}
