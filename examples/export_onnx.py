"""Exports a run's decoder to ONNX: python examples/export_onnx.py runs/digits decoder.onnx

It needs `pip install onnx onnxscript onnxruntime`. The exported network maps `latents` of shape
(n, latent_dim) to `images` in [0, 1]. To sample, feed it draws from N(0, I).
"""

import sys

import onnxruntime
import torch
from torch import nn

import rsvae

if __name__ == "__main__":
    run, path = sys.argv[1:]
    model = rsvae.load_run(run)
    torch.onnx.export(
        nn.Sequential(model.decoder, nn.Sigmoid()).eval(),  # The decoder itself returns logits.
        (torch.randn(2, model.latent_dim),),
        path,
        input_names=["latents"],
        output_names=["images"],
        dynamic_shapes=({0: "n"},),
        external_data=False,
        verbose=False,
    )

    latents = torch.randn(5, model.latent_dim)
    (images,) = onnxruntime.InferenceSession(path).run(None, {"latents": latents.numpy()})
    torch.testing.assert_close(torch.from_numpy(images), model.decode(latents), atol=1e-4, rtol=0)
    print(f"{path} gives the same images as torch")
