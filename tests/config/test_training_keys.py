"""The config's keys for objectives, augmentation, optimizers and earlier epochs."""

import pytest

from rsvae.config import schema
from rsvae.util.errors import InputError


def config(entry, *others):
    texts = ["datasets=mnist", "models=mine", f"model_settings.mine={entry}", *others]
    return schema.load(texts=texts)


def test_the_new_keys_work_in_a_grid():
    grid = "{augment: [[], [flip, {name: shift, pixels: 4}]], optimizer.weight_decay: [1e-2]}"
    loaded = config(f"{{optimizer: AdamW, objective: {{name: 'a.py:B', k: 1e-3}}, grid: {grid}}}")
    assert loaded.models == [
        "mine-augment_none-weight_decay_0.01",
        "mine-augment_flip_shift_4-weight_decay_0.01",
    ]
    assert (
        loaded.settings("mnist", loaded.models[1]).in_effect().items()
        >= {
            "augment": ["flip", {"name": "shift", "pixels": 4}],
            "optimizer": "AdamW",
            "optimizer.weight_decay": 0.01,
            "objective.k": 0.001,
        }.items()
    )


def test_score_epochs_are_sorted_and_before_the_last():
    inherited = "dataset_settings.mnist.score_epochs=[9, 50, 3, 20]"
    assert config("{epochs: 20}", inherited).score_epochs_of("mnist", "mine") == [3, 9]
    assert config("{score_epochs: []}", inherited).score_epochs_of("mnist", "mine") == []


@pytest.mark.parametrize(
    ("entry", "other", "message"),
    [
        ("{select: rs}", "seeds=0", "mine on mnist: select: rs must not look at the test images"),
        ("{select: rs, base: gan}", "dataset_settings.mnist.holdout=9", "needs an encoder"),
        ("{}", "dataset_settings.mnist.size=256", "set `network: resnet`"),
        ("{objective: 'a.py:B', penalty: adversarial}", "seeds=0", "needs objective: transport"),
        ("{optimizer: {name: SGD, lr: 1}}", "seeds=0", "set learning_rate instead"),
        ("{augment: [rotate]}", "seeds=0", "not one of flip, shift"),
        ("{network: {name: resnet, depth: 3}}", "seeds=0", "its options are width"),
    ],
)
def test_a_mistake_is_reported_before_any_job(entry, other, message):
    with pytest.raises(InputError, match=message):
        config(entry, other)
