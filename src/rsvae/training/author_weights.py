"""Makes a run from the weights that the paper's author published, and measures it like ours."""

import pickle
from pathlib import Path

import torch

from rsvae.config import records, registry
from rsvae.config.settings import Settings
from rsvae.models.model import as_tensor
from rsvae.training.loop import Training
from rsvae.training.resuming import provenance
from rsvae.training.runs import describe, write_results
from rsvae.util import pixels, runtime
from rsvae.util.code_hashes import hash_code
from rsvae.util.errors import InputError

# The author's names for the layers, from the input to the output.
ENCODER = ("Encoder_1", "Encoder_2", "Encoder_3", "Encoder_output")
DECODER = ("Decoder_1", "Decoder_2", "Decoder_3", "Output")


def import_weights(
    settings: Settings, images: pixels.Pixels, test_images: pixels.Pixels, out: Path, file: Path
) -> None:
    # A pickle can run code, so only the two known files are opened.
    if not any(registry.author_download(source).matches(file) for source in registry.AUTHOR_FILES):
        raise InputError(f"{file} is not a file that the author published: delete it")
    arrays = pickle.loads(file.read_bytes())
    tensors = as_tensor(images), as_tensor(test_images)
    training = Training(settings, *tensors, runtime.prepare("cpu"))
    model = training.model
    assert model.encoder is not None
    for network, names in ((model.encoder, ENCODER), (model.decoder, DECODER)):
        layers = [layer for layer in network.modules() if isinstance(layer, torch.nn.Linear)]
        for layer, name in zip(layers, names, strict=True):
            kernel, bias = (torch.tensor(arrays[f"{name}/{part}:0"]) for part in ("kernel", "bias"))
            layer.load_state_dict({"weight": kernel.T, "bias": bias})
    training.epoch = settings.epochs
    training.trace.append(training.measure())
    record = describe(training, "author", {"data_sha256": pixels.sha256(images, test_images)})
    code = hash_code(*records.training_code(settings, images.shape[1:]))
    write_results(training, out, out, record | provenance(training) | {"code": code})
