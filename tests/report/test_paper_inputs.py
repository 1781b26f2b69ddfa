"""What the paper names, and the mistakes that are refused before any job."""

from pathlib import Path

import pytest
from made_up import write

from rsvae.config import schema
from rsvae.config.experiment import Experiment
from rsvae.config.paths import PAPER, RESULTS, Paths
from rsvae.report import latex, manuscript, paper_inputs
from rsvae.report.catalogue import catalogue, make
from rsvae.util.errors import InputError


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
        make(experiment, catalogue(experiment)["figure_mine"], Path("out.pdf"))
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


def test_graphicspath_makes_bare_names_results_unless_the_user_has_the_image(study):
    names = ("codes", "typo", "logo", "photo.png")
    shown = "".join(rf"\includegraphics[width=1cm]{{{name}}}" for name in names)
    write("paper/logo.jpg", "")
    write("paper/mine/photo.png", "")
    write("paper/discussion.tex", shown)
    before = manuscript.read(PAPER).named.keys()
    write("paper/discussion.tex", r"\graphicspath{{mine/} {./figures/}}" + shown)
    assert manuscript.read(PAPER).named.keys() - before == {"codes.pdf", "typo.pdf"}
    with pytest.raises(InputError, match="names typo, which nothing makes"):
        paper_inputs.check(study("seeds=0", "models=rs"), PAPER, lambda path: False)


def test_the_check_starts_no_latex_for_ascii_or_shipped_labels(study, monkeypatch):
    monkeypatch.setattr(latex, "first_unprintable", pytest.fail)
    latex.check_printable(study("seeds=0", "models=rs"))
    latex.check_printable(Experiment(schema.load(), Paths(RESULTS)))


def test_the_check_passes_without_latex(study, monkeypatch):
    experiment = study("seeds=0", "models=rs", "title=Şəki")
    monkeypatch.setenv("PATH", "")
    paper_inputs.check(experiment, PAPER, lambda path: False)
