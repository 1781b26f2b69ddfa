"""How a config is read and merged, and the error for each kind of mistake."""

import json
from contextlib import nullcontext

import pytest
from support import REPOSITORY, run

from rsvae.config import schema, yaml_files
from rsvae.config.experiment import Experiment
from rsvae.config.settings import Settings
from rsvae.report.reproduction import original
from rsvae.util.errors import InputError


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
        return schema.load(tmp_path / "mine.yaml")

    return load


def test_the_shipped_config_is_the_papers_protocol():
    shipped = schema.load()
    assert (shipped.epochs, shipped.samples) == (original.EPOCHS, original.SAMPLES)
    for dataset, dataset_values in original.DATASET_PROTOCOL.items():
        for model, model_values in original.MODEL_PROTOCOL.items():
            assert shipped.settings(dataset, model) == Settings(**dataset_values, **model_values)


def test_the_schema_is_current():
    """If this fails, write `json.dumps(schema.json_schema(), indent=1)` to the file."""
    stored = (REPOSITORY / "workflow/schemas/config.schema.json").read_text()
    assert json.loads(stored) == schema.json_schema()


@pytest.mark.parametrize(
    "preset", sorted((REPOSITORY / "workflow/presets").iterdir()), ids=lambda p: p.name
)
def test_presets_fit_the_schema(preset):
    import jsonschema
    import yaml

    jsonschema.validate(yaml.safe_load(preset.read_bytes()), schema.json_schema())
    assert schema.load(preset).experiment != "full"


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


def test_by_dataset_overrides_its_model_on_one_dataset_and_is_inherited(load):
    entries = """
      model_settings:
        rs: {weight: 1, by_dataset: {mnist: {weight: 2, seeds: [7]}}}
        heir: {base: rs}
        own: {base: rs, weight: 3}
    """
    config = load(entries)
    weights = [config.settings("mnist", name).weight for name in ("rs", "heir", "own")]
    assert weights == [2, 2, 3]
    assert config.settings("cifar10", "rs").weight == config.settings(None, "rs").weight == 1
    assert (config.seeds_of("mnist", "rs"), config.seeds_of("cifar10", "rs")) == ([7], [0, 1, 2])
    with pytest.raises(InputError, match=r"rs\.by_dataset: mnst is not in dataset_settings"):
        load(entries.replace("mnist", "mnst"))


def test_presets_loaded_together_keep_their_own_runs_and_may_share_a_dataset(tmp_path):
    texts = "datasets: [mnist, cifar10]\nmodels: [rs]", "datasets: [mnist]\nmodels: [rs, sw]"
    for name, text in zip("ab", texts, strict=True):
        (tmp_path / name).write_text(text)
    runs = Experiment.of(schema.load_together(tmp_path / "a", tmp_path / "b")).first_runs()
    assert [run[:2] for run in runs] == [("mnist", "rs"), ("mnist", "sw"), ("cifar10", "rs")]


def test_also_score_adds_scores_to_some_seeds_of_one_model(load):
    extra = "{also_score: {dinov2: 1, gmm: [1, 2]}}"
    config = load(f"model_settings: {{rs: {extra}, gan: {extra}}}")
    fid, dinov2, gmm = ("inception", "prior"), ("dinov2", "prior"), ("inception", "gmm")
    found = [config.scorings_of("mnist", "rs", seed) for seed in range(3)]
    assert found == [[fid], [fid, dinov2, gmm], [fid, gmm]]
    assert config.scorings_of("mnist", "gan", 1) == [fid, dinov2]
    assert config.scorings_of("mnist", "rs_lambda1", 1) == [fid]
    assert Experiment.of(config).extractors("mnist") == ["inception", "dinov2"]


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
    assert load(text.replace("\n", "\r\n"), encoding) == schema.load()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch: 3", "^epoch: unknown key"),
        ("epochs: 0", "^epochs: "),
        ("model_settings: {gan: {wieght: 1}}", "model_settings.gan.wieght: unknown key"),
        ("model_settings: {rs: {penalty: energi}}", "rs.penalty.name: 'energi' is not one of"),
        (
            "model_settings: {rs: {penalty: {s: 2}}}",
            "rs.penalty: energy has no option s: its options are beta",
        ),
        ("model_settings: {rs_h1: {penalty: {s: 0.5}}}", "s must be above"),
        ("model_settings: {vae: {encoder: implicit}}", "model_settings.vae: .*needs encoder"),
        ("model_settings: {rs: {base: latent_only}}", "base of itself"),
        (r'model_settings: {rs: {label: "a\e[1m"}}', r"rs.label: .*control character '.x1b'"),
        ("models: [-1]", "models.0: '-1' .*must start with a letter or digit"),
        ("model_settings: {.rs: {}}", "model_settings..rs: '.rs' .*must start with a letter"),
        ("model_settings: {ré: {}}", "only A-Z, a-z, 0-9 and any of '_-.'"),
        ("datasets: [a.b]", "only A-Z, a-z, 0-9 and any of '_-'"),
        ("models: [rs, wae]", "models: wae is not in model_settings"),
        ("seeds: [1, 1]", "seeds: 1 is listed twice"),
        ("datasets: ['my_scans & 100%']", "datasets.0: .*`label`"),
        ("experiment: ../up", "^experiment: "),
        ("dataset_settings: {mine: {size: 32}}", "mine.source: Field required"),
        ("features: [vgg]", "features.0: "),
        ("epochs: [", "mine.yaml: .* at line 1"),
        ("epochs:\xa03\nseeds: 1", "mine.yaml: .*no-break spaces"),
        ("epochs: yes", "^epochs: .*got 'yes'"),
        ("seeds: [0, true]", "^seeds: expected a number, got true$"),
        ("training: {weight: true}", "^training.weight: expected a number, got true$"),
        ("training: {penalty: {beta: true}}", "beta.*expected a number, got true"),
        ("model_settings: {rs: {label: true}}", "rs.label: .*valid string, got True"),
        ("model_settings:\n  a: {}\n  b: {}\n  a: {}", "mine.yaml: line 4 sets a a second time"),
        ("training: {latent_dim: 1000000}", "latent_dim: 1,000,000 needs 40 GB"),
        ("samples: 1000000000", "samples: 1,000,000,000 needs 8,192 GB"),
        ("sweep: &a [*a]", "an alias contains itself"),
        ("model_settings: {rs: {cost: {name: squared, p: 1}}}", "rs.cost: squared has no option p"),
        ("model_settings: {rs: {grid: {wieght: [1]}}}", "rs.grid: wieght is not a training"),
        ("model_settings: {rs: {grid: {weight: []}}}", "rs.grid: weight has no values"),
        ("model_settings: {rs: {grid: {weight: [-1]}}}", "rs.grid.weight: .*greater than"),
        ("model_settings: {rs: {grid: {weight: [10, 1e1]}}}", "rs-weight_10 twice"),
        (
            "model_settings: {rs: {grid: {penalty.s: [1]}}}",
            "energy has no option s: its options are beta",
        ),
        ("model_settings: {rs: {grid: {penalty: [{name: mmd}]}}}", "under penalty.OPTION"),
        ("model_settings: {rs: {colour: tael}}", "rs.colour: expected a CSS name.*got 'tael'"),
        ("model_settings:\n  rs:\n    colour: #0072b2", "rs.colour: .*in quotes"),
        ("plot: {scores: fdi}", "plot.scores.0: 'fdi' is not one of"),
        ("plot: {scores: dinov2_fd}", "needs features: dinov2"),
        ("plot: {against: penalty.slices}", "plot.against: penalty.slices is not a setting"),
        (r'title: "a\0"', "title: .*control character"),
    ],
)
def test_mistakes_are_named(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_labels_keep_any_letter_and_lose_extra_white_space(load):
    loaded = load('{title: "Ștefan\\n  și\\t数据 ", model_settings: {rs: {label: Ħ}}}')
    assert (loaded.title, loaded.model_settings["rs"].label) == ("Ștefan și 数据", "Ħ")


def test_a_copy_with_other_values_gives_its_own_settings_and_runs():
    config = schema.load(texts=["datasets=mnist", "models=rs", "seeds=[4, 5]"])
    before = Experiment.of(config)
    before.runs().clear()
    assert [before.settings(run).seed for run in before.runs()] == [4, 5]
    after = Experiment.of(config.model_copy(update={"epochs": 7, "seeds": [6]}))
    (only_run,) = after.runs()
    assert after.settings(only_run) == config.settings("mnist", "rs", epochs=7, seed=6)
    assert config.settings("mnist", "rs").epochs == 500
    assert config == schema.load(texts=["datasets=mnist", "models=rs", "seeds=[4, 5]"])


@pytest.mark.end_to_end
@pytest.mark.parametrize(
    "form", ["[{0}, {0}, {0}]", "{{a: {0}, b: {0}, c: {0}}}", "{{<<: [{0}, {0}, {0}]}}"]
)
def test_nested_aliases_are_refused_before_they_are_expanded(tmp_path, form):
    lines = [
        "a0: &a0 {x: 1}",
        *(f"a{i + 1}: &a{i + 1} " + form.format(f"*a{i}") for i in range(30)),
    ]
    (tmp_path / "bomb.yaml").write_text("\n".join(lines))
    command = "ulimit -v 1000000 -t 20; rsvae train --data mnist --out x --config bomb.yaml"
    assert "its aliases make" in run("bash", "-c", command, cwd=tmp_path, ok=False)


def test_text_that_looks_like_a_number_stays_as_typed(load):
    loaded = load(
        "{experiment: 2027_01, seeds: [010], model_settings: {rs: {label: 1.10}, sw: {label: no}}}"
    )
    labels = [loaded.model_settings[name].label for name in ("rs", "sw")]
    assert (loaded.experiment, loaded.seeds, labels) == ("2027_01", [10], ["1.10", "no"])


@pytest.mark.parametrize(
    ("penalty", "expected"),
    [
        ("{unbiased: true}", {"name": "energy", "beta": 1, "normal": "paper", "unbiased": True}),
        (
            "{name: energy, unbiased: yes}",
            {"name": "energy", "beta": 1, "normal": "paper", "unbiased": True},
        ),
        ("energy", {"name": "energy", "beta": 1, "normal": "exact", "unbiased": False}),
        (
            "{name: sliced_wasserstein, directions: 9}",
            {"name": "sliced_wasserstein", "directions": 9},
        ),
    ],
)
def test_a_penaltys_options_are_merged_and_a_new_name_resets_them(load, penalty, expected):
    by_base = load(f"model_settings: {{mine: {{base: rs, penalty: {penalty}}}}}").settings(
        None, "mine"
    )
    by_file = load(f"model_settings: {{rs: {{penalty: {penalty}}}}}").settings(None, "rs")
    by_set = schema.load().settings(None, "rs", **yaml_files.assignments([f"penalty={penalty}"]))
    assert [one.penalty.model_dump() for one in (by_base, by_file, by_set)] == [expected] * 3


def test_an_option_needs_no_name_where_the_base_has_one(load):
    loaded = load("model_settings: {few: {base: sw, penalty: {directions: 5}}}")
    assert loaded.settings(None, "few").penalty.options == {"directions": 5}


def test_a_setting_that_every_dataset_overrides_is_refused(load):
    loaded = load("{training: {latent_dim: 2}, dataset_settings: {mine: {source: mine}}}")
    loaded.require_effect(["mnist", "mine"])
    schema.load().require_effect(["cifar10"])
    with pytest.raises(InputError, match=r"change dataset_settings.mnist.latent_dim, dataset_s"):
        loaded.require_effect(["mnist", "cifar10"])


def test_the_study_templates_config_fits_the_schema():
    import jsonschema
    import yaml

    file = REPOSITORY / "src/rsvae/study_template/config.yaml"
    jsonschema.validate(yaml.safe_load(file.read_bytes()), schema.json_schema())
    assert schema.load(base=file).models == ["mine-weight_10", "mine-weight_100", "rs", "vae"]


GRID = """
models: [mine, cw]
model_settings:
  mine:
    label: Mine
    datasets: [mnist]
    penalty: {name: "a.py:f", eps: 1e-3, tag: "1e-3"}
    grid: {weight: [0.50, 10], penalty.slices: [8, 16]}
  mine-slices_16-weight_10: {label: The best}
"""


def test_a_grid_is_a_model_for_each_combination(load):
    loaded = load(GRID)
    labels = {name: Experiment(loaded, None).model_label(name) for name in loaded.models}
    assert labels == {
        "mine-slices_8-weight_0.5": "Mine, λ = 0.5, slices = 8",
        "mine-slices_16-weight_0.5": "Mine, λ = 0.5, slices = 16",
        "mine-slices_8-weight_10": "Mine, λ = 10, slices = 8",
        "mine-slices_16-weight_10": "The best",
        "cw": "CW",
    }
    settings = loaded.settings("mnist", "mine-slices_16-weight_0.5")
    assert settings.weight == 0.5
    assert settings.penalty.options == {"eps": 0.001, "tag": "1e-3", "slices": 16}
    assert loaded.seeds_of("cifar10", "mine-slices_8-weight_10") == []
    # As each job receives it.
    assert schema.Config.model_validate_json(loaded.model_dump_json(exclude_unset=True)) == loaded


def test_a_grids_models_stay_the_same_when_values_are_added_or_keys_reordered(load):
    before = load(GRID)
    grid = "{penalty: {slices: [4, 16, 8]}, weight: [1e1, 5e-1]}"
    after = load(GRID.replace("{weight: [0.50, 10], penalty.slices: [8, 16]}", grid))
    assert len(set(after.models) - set(before.models)) == 2
    for model in before.models:
        assert after.settings("mnist", model) == before.settings("mnist", model)


def test_a_huge_grid_is_refused_before_it_is_expanded(load):
    grid = {key: [*range(2, 1002)] for key in ("weight", "cost_weight", "epochs", "batch_size")}
    with pytest.raises(InputError, match="1,000,000,000,000 models: use at most 256"):
        load(json.dumps({"model_settings": {"rs": {"grid": grid}}}))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(a, b, *, power, eps=1): ...", None),
        ("def f(a, b, **options): ...", None),
        ("from elsewhere import f", None),
        ("def f(a, b, pover=1): ...", "has no option power: its options are pover"),
        ("def f(a, power): ...", "has no option power: it takes no options"),
        ("def f(a, b, eps, power=1): ...", "needs a value for eps"),
    ],
)
def test_options_are_checked_against_the_function_without_running_it(tmp_path, source, message):
    (tmp_path / "a.py").write_text(f"{source}\nraise SystemExit")
    settings = Settings(cost={"name": f"{tmp_path}/a.py:f", "power": 3})
    with pytest.raises(InputError, match=message) if message else nullcontext():
        schema.check_user_functions(settings)


def test_a_grids_names_hold_no_folder_of_the_users(load):
    grid = "{penalty: 'a.py:f', grid: {penalty.file: [/home/me/a/x.npy, /home/me/b/x.npy]}}"
    names = load(f"models: [mine]\nmodel_settings: {{mine: {grid}}}").models
    assert len(set(names)) == 2
    assert all(name.endswith("x.npy") and "home" not in name for name in names)
