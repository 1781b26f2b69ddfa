"""A study's tables, figures, scripts and paper, from result files with chosen values."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from made_up import diverge, pasted, write_results
from support import pdf_text

import rsvae
from rsvae.config import schema
from rsvae.config.experiment import Experiment
from rsvae.config.paths import PAPER, RESULTS, Paths, Run
from rsvae.pipeline import templates
from rsvae.report import manuscript, paper, paper_inputs, tables
from rsvae.report.catalogue import catalogue, make
from rsvae.report.figures import grid, style
from rsvae.util import files
from rsvae.util.errors import InputError

CHANGES = r"""
title: 100% \input{x} & <b>
authors: [A_1, "B #2"]
seeds: [0, 1, 2]
features: [inception]
model_settings:
  mine:
    colour: teal
    penalty: {name: "a.py:pull", note: "$x_数"}
    grid: {weight: [100, 10], latent_dim: [8, 16]}
"""
FID = {
    "mine-latent_dim_8-weight_10": [30, 31, 35],
    "mine-latent_dim_8-weight_100": [20, 21, 22],
    "mine-latent_dim_16-weight_10": [50, 51, 52],
    "mine-latent_dim_16-weight_100": [40, 41, 42],
    "rs": [60, 61, 62],
    "vae": [70, 71, 72],
}


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    templates.copy("study", tmp_path)
    Path("changes.yaml").write_text(CHANGES)

    def load(*texts):
        loaded = schema.load(Path("changes.yaml"), base=Path("config.yaml"), texts=texts)
        experiment = Experiment(loaded, Paths(RESULTS / "study"))
        write_results(experiment, FID)
        experiment.save(experiment.paths.experiment())
        return experiment

    return load


def write(file, text):
    files.write(Path(file), text)


def built(experiment):
    """The text of the paper."""
    paper_inputs.check(experiment, PAPER, lambda path: False)
    offered = catalogue(experiment)
    for product in offered.values():
        if product in paper_inputs.products(experiment, PAPER, offered):
            make(experiment, product, product.path)
    paper.build(experiment, PAPER, experiment.paths.product("paper.pdf"))
    return pdf_text(experiment.paths.product("paper.pdf"))


def test_scores_csv_ends_with_the_method_and_the_settings_that_differ(study):
    text = tables.scores_csv(study("models=[mine]"))
    assert text.startswith(
        "dataset,model,seed,epochs,samples,metric,value,feature_weights,feature_precision,"
        "real_images,method,weight,latent_dim\n"
    )
    assert "mine-latent_dim_16-weight_10,2,10,20,probe_accuracy,0.82" in text
    assert ",mine,10.0,16\n" in text
    scores = pd.read_csv(io.StringIO(tables.scores_csv(study())))
    penalties = scores.groupby("method").penalty.first().dropna()
    assert penalties.to_dict() == {"mine": "a.py:pull", "rs": "energy"}


def test_the_grids_figure_has_a_curve_for_each_method_and_students_intervals(study):
    experiment = study("plot={scores: fid, against: weight}")
    (panel,) = grid.against_settings(experiment, experiment.runs()).axes
    curves = {line.get_label(): line for line in panel.lines if line.get_label()[0] != "_"}
    assert {label: [*line.get_ydata()] for label, line in curves.items()} == {
        "Mine, latent dim = 8": [32, 21],
        "Mine, latent dim = 16": [51, 41],
        "RS": [61, 61],
        "VAE": [71, 71],
    }
    assert [text.get_text() for text in panel.figure.legends[0].texts] == [*curves]
    assert [*curves["Mine, latent dim = 8"].get_xdata()] == [10, 100]
    assert curves["Mine, latent dim = 16"].get_color() == "#008080"
    interval = scipy.stats.ttest_1samp([30, 31, 35], 0).confidence_interval(0.95)
    np.testing.assert_allclose(panel.collections[0].get_segments()[0][:, 1], interval)


def test_models_without_a_grid_can_be_plotted_against_a_setting_too(study):
    assert "grid" not in catalogue(study("models=[rs, vae]"))
    experiment = study("models=[rs, vae]", "plot={scores: fid, against: cost}")
    (panel,) = grid.against_settings(experiment, catalogue(experiment)["grid"].runs).axes
    assert [label.get_text() for label in panel.get_xticklabels()] == ["squared", "bernoulli"]
    assert len({str(style.line_of(experiment, model)) for model in FID}) == len(FID)


def test_the_tables_paste_into_a_two_column_paper(study, tmp_path):
    experiment = study()
    products = {name: one for name, one in catalogue(experiment).items() if "table" in name}
    for product in products.values():
        make(experiment, product, product.path)
    narrow = [products.pop(name).path for name in ("summary_table", "settings_table")]
    text = pasted(tmp_path, narrow, [product.path for product in products.values()])
    assert re.search(r"Mine 100 16 3 41\.0\s*±\s*2\.5", text)


def test_the_paper_is_the_users_with_their_figure_table_and_numbers(study):
    experiment = study()
    assert not any(
        "studies" in p.parts for one in catalogue(experiment).values() for p in one.needs
    )
    write(
        "scripts/first.py",
        "import matplotlib.pyplot as plt\n"
        "def make(results):\n"
        "    plt.title(f'Codes {results.codes(results.runs()[0]).shape}')\n"
        "    return plt.gcf()",
    )
    fid = "results.scores().query('metric == \"fid\"')"
    write("scripts/means.py", f"def make(results): return {fid}.groupby('method')[['value']].min()")
    write("scripts/best.py", f"def make(results): return -{fid}.value.max() / 7")
    write("scripts/word.py", r"def make(results): return r'5% \relax'")
    write(
        "paper/discussion.tex",
        r"\resultfigure{first}{One.} \resulttable{means}{}{Two.} "
        r"It is \resultnumber{best} or \resultnumber{word}. % \resultnumber{absent}",
    )
    text = built(experiment)
    assert text.startswith(r"100% \input{x} & <b> A_1 B #2")
    assert "note: $x_<U+6570>" in text
    assert "Codes (20, 8)" in text
    assert "method value mine 20 real_images 1 rs 60 vae 70" in text
    assert re.search(r"It is .10\.29 or 5% \\relax\.", text)
    assert not re.search(r"reproduc|claim|Turinici|cookbook|\?\?", text)


def test_every_result_is_made_even_if_every_run_diverged(study):
    experiment = study("seeds=0", "model_settings.mine.grid.latent_dim=8")
    for run in experiment.runs():
        diverge(experiment, run, 1)
    for product in catalogue(experiment).values():
        make(experiment, product, **product.files)
    paper.build(experiment, PAPER, experiment.paths.product("paper.pdf"))
    assert "Mine 10 8 1 diverged" in pdf_text(experiment.paths.product("paper.pdf"))
    page = experiment.paths.product("index.html").read_text()
    assert r"<h1>100% \input{x} &amp; &lt;b&gt;</h1>" in page
    assert page.count("<figure>") == page.count('<img src="data:image/webp') == 8


@pytest.mark.parametrize(
    ("text", "script", "message"),
    [
        (r"\resultfigure{typo}{}", "", "names typo, .* scripts/typo.py, or a rule .*/typo.pdf"),
        (r"\includegraphics[width=1cm]{figures/stale}", "", "names stale, which nothing makes"),
        (r"5\% \resultnumber{typo}", "", "results/study/numbers/typo.txt"),
        (r"\input{tables/typo.tex}", "", "results/study/tables/typo.tex"),
        (r"\resultfigure{figure4}{}", "", "names figure4, which needs `reproduction: true`"),
        (r"\resultfigure{lambda_sweep}{}", "", "needs two of the models in `sweep`"),
        (r"\resultnumber{mine}", "def draw(results): ...", "defines no function make"),
        (r"\resultnumber{mine}", "def make(results)", "cannot read scripts/mine.py"),
    ],
)
def test_what_is_named_and_cannot_be_made_is_an_error(study, text, script, message):
    experiment = study("seeds=0", "models=rs")
    write("paper/discussion.tex", text)
    write("scripts/mine.py", script)
    write(experiment.paths.product("stale.pdf"), "from a script that was deleted")
    with pytest.raises(InputError, match=message):
        paper_inputs.check(experiment, PAPER, lambda path: False)


def test_a_script_cannot_take_a_built_in_name_or_return_another_kind(study):
    experiment = study("seeds=0", "models=rs")
    write("paper/discussion.tex", r"\resultfigure{mine}{}")
    write("scripts/mine.py", "def make(results): pass")
    with pytest.raises(InputError, match="must return a matplotlib Figure, not NoneType"):
        make(experiment, "figure_mine", Path("out.pdf"))
    write("scripts/traces.py", "")
    with pytest.raises(InputError, match=r"scripts/traces.py has the name of one of rsvae's"):
        paper_inputs.check(experiment, PAPER, lambda path: False)


def test_only_what_latex_would_read_is_needed(study):
    write(
        "paper/discussion.tex",
        r"""\input{discussion} \include{parts/more.tex} \\% \resultnumber{no}
        \verb|\resultnumber{no}| \iffalse \resultnumber{no} \fi
        \newcommand{\mine}[1]{\resultfigure{#1}{}} \includegraphics{figures/drawing}""",
    )
    write("paper/parts/more.tex", "\\resulttable\n{yes}{}{}")
    write("paper/unused.tex", r"\resultnumber{no}")
    write("paper/figures/drawing.png", "")
    assert "no.txt" not in manuscript.read(PAPER).named
    from_rules = paper_inputs.from_rules(study("seeds=0", "models=rs"), PAPER)
    assert from_rules == {Path("results/study/tables/yes.tex"): Path("paper/parts/more.tex")}


def test_results_open_from_python_without_the_runs_that_diverged(study):
    experiment = study()
    diverge(experiment, Run("fashion_mnist", "rs", 1), 5)
    results = rsvae.load_results("results/study")
    assert [run.seed for run in results.runs(model="rs")] == [0, 2]
    assert len(results.runs("fashion_mnist", "mine")) == 12
    (run, *_), traces = results.runs(model="mine-latent_dim_16-weight_10"), results.traces()
    rows = traces.query("method == 'mine' and weight == 10 and latent_dim == 16 and seed == 0")
    assert rows.rs.tolist() == pd.read_csv(experiment.paths.trace(run)).rs.tolist()
    assert len(results.codes(run)) == len(results.labels(run)) == 20
    assert results.name(run.model) == "Mine, λ = 10, latent dim = 16"
    with pytest.raises(InputError, match="no run with"):
        results.runs(model="mien")
