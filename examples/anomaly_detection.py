"""Flags the images that a model reconstructs badly.

    rsvae train --data mnist --epochs 20 --out runs/digits
    python examples/anomaly_detection.py runs/digits mnist:test fashion_mnist:test

The arguments are a run, normal images that it was not trained on, and the images to examine.
Both sets must have the shape of the run's images.
"""

import sys

import rsvae
from rsvae.data import load_images

# The threshold is set so that this fraction of the normal images would be flagged.
FALSE_ALARM_RATE = 0.01


def errors(model, images):
    """Returns the squared reconstruction error of each uint8 image."""
    return (model.reconstruct(images) - images / 255).square().flatten(1).sum(1)


if __name__ == "__main__":
    run, normal_source, new_source = sys.argv[1:]
    model = rsvae.load_run(run)
    threshold = errors(model, load_images(normal_source)).quantile(1 - FALSE_ALARM_RATE)
    scores = errors(model, load_images(new_source))
    flagged = int((scores > threshold).sum())
    print(f"{flagged} of {len(scores)} images have an error above {threshold:.2f}")
    for index in scores.argsort(descending=True)[:flagged].tolist():
        print(f"image {index}: error {scores[index]:.2f}")
