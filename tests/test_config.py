"""The config: what it means, and that each mistake is named."""

import json

import pytest
from support import REPOSITORY

from rsvae.base.errors import InputError
from rsvae.experiment import config
from rsvae.experiment.settings import Settings
from rsvae.report import original


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
        return config.load(tmp_path / "mine.yaml")

    return load


def test_the_shipped_config_is_the_papers_protocol():
    shipped = config.load()
    assert (shipped.epochs, shipped.samples) == (original.EPOCHS, original.SAMPLES)
    for dataset, of_dataset in original.DATASET_PROTOCOL.items():
        for model, of_model in original.MODEL_PROTOCOL.items():
            assert shipped.settings(dataset, model) == Settings(**of_dataset, **of_model)


def test_the_schema_is_current():
    """If not: python -m rsvae step schema > workflow/schemas/config.schema.json"""
    schema = (REPOSITORY / "workflow/schemas/config.schema.json").read_text()
    assert json.loads(schema) == config.schema()


@pytest.mark.parametrize(
    "preset", sorted((REPOSITORY / "workflow/presets").iterdir()), ids=lambda p: p.name
)
def test_presets_fit_the_schema(preset):
    import jsonschema
    import yaml

    jsonschema.validate(yaml.safe_load(preset.read_bytes()), config.schema())
    assert config.load(preset).experiment != "full"


def test_a_model_overrides_its_base_which_overrides_the_dataset(load):
    loaded = load(
        "models: [mine, rs]\n"
        "dataset_settings: {cifar10: {epochs: 30, seeds: [7], weight: 5}}\n"
        "model_settings: "
        "{mine: {base: wae_mmd, learning_rate: 1e-4, seeds: 3, datasets: [cifar10]}}"
    )
    mine = loaded.settings("cifar10", "mine")
    assert (mine.epochs, mine.latent_dim, mine.weight, mine.batch_size) == (30, 64, 200, 100)
    assert (mine.learning_rate, mine.penalty.name) == (0.0001, "mmd")
    cells = [("cifar10", "mine"), ("mnist", "mine"), ("cifar10", "rs"), ("mnist", "rs")]
    assert [loaded.seeds_of(*cell) for cell in cells] == [[3], [], [7], [0, 1, 2]]


def test_strings_from_the_command_line_become_values(load):
    loaded = load(
        "{cuda_graphs: 'false', "
        "model_settings: {rs: {penalty: {unbiased: 'false'}, weight: '1e1'}}}"
    )
    settings = loaded.settings(None, "rs")
    assert (loaded.cuda_graphs, settings.penalty.unbiased, settings.weight) == (False, False, 10)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_bom_and_crlf_change_nothing(load, encoding):
    text = (REPOSITORY / "config.yaml").read_text(encoding="utf-8")
    assert load(text.replace("\n", "\r\n"), encoding) == config.load()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch: 3", "^epoch: unknown key"),
        ("epochs: 0", "^epochs: "),
        ("model_settings: {gan: {wieght: 1}}", "model_settings.gan.wieght: unknown key"),
        ("model_settings: {rs: {penalty: energi}}", "rs.penalty.name: 'energi' is not one of"),
        ("model_settings: {rs: {penalty: {s: 2}}}", "rs.penalty: energy takes no s"),
        ("model_settings: {rs_h1: {penalty: {s: 0.5}}}", "s must be above"),
        ("model_settings: {vae: {encoder: implicit}}", "model_settings.vae: .*needs encoder"),
        ("model_settings: {rs: {base: latent_only}}", "base of itself"),
        ("model_settings: {rs: {label: 数据}}", "rs.label: .*cannot print"),
        ("models: [rs, wae]", "models: wae is not in model_settings"),
        ("seeds: [1, 1]", "seeds: 1 is listed twice"),
        ("datasets: ['my_scans & 100%']", "datasets.0: .*`label`"),
        ("experiment: ../up", "^experiment: "),
        ("dataset_settings: {mine: {size: 32}}", "mine.source: Field required"),
        ("features: [vgg]", "features.0: "),
        ("epochs: [", "mine.yaml"),
    ],
)
def test_mistakes_are_named(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)
