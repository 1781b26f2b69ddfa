"""The PDF and the arXiv tarball, built by LaTeX from result files with chosen values."""

import contextlib
import json
import re
import tarfile

import pytest
from made_up import diverge, pasted, write
from support import REPOSITORY, pdf_text
from support import run as run_command

import rsvae
from rsvae.config import schema
from rsvae.config.paths import PAPER
from rsvae.pipeline import reference
from rsvae.report import (
    latex,
    paper,
    paper_inputs,
)
from rsvae.report.catalogue import catalogue, make
from rsvae.report.figures import curves
from rsvae.report.reproduction import paper as reproduction
from rsvae.util.errors import InputError

pytestmark = pytest.mark.end_to_end


def paper_of(experiment):
    """The text of its PDF, after every figure and table is made."""
    with contextlib.chdir(REPOSITORY):
        reference.draw(experiment)
    return pdf_text(experiment.paths.product("paper.pdf"))


def built(experiment):
    """The text of the paper."""
    paper_inputs.check(experiment, PAPER, lambda path: False)
    offered = catalogue(experiment)
    for artifact in offered.values():
        if artifact in paper_inputs.products(experiment, PAPER, offered):
            make(experiment, artifact, artifact.path)
    paper.build(experiment, PAPER, experiment.paths.product("paper.pdf"))
    return pdf_text(experiment.paths.product("paper.pdf"))


@pytest.mark.parametrize(
    ("models", "dataset", "figures"),
    [(["gan"], "cifar10", [1, 7, 9]), (["latent_only"], "fashion_mnist", [1, 3, 4, 8, 9, 10])],
)
def test_the_paper_builds_for_any_subset(made_up, models, dataset, figures):
    experiment = made_up(dict.fromkeys(models, 50), datasets=[dataset], epochs=5)
    text = paper_of(experiment)
    shown = [*map(int, re.findall(r"Figure (\d+):", text))]
    assert shown == [*figures, *range(11, shown[-1] + 1)]
    assert "??" not in text
    assert "local copy of the weights" in text
    assert "With one seed there is no interval" in text


def test_findings_come_from_the_experiments_own_folder_with_its_numbers(made_up):
    experiment = made_up({"rs": 31.25}, epochs=5)
    said = r"We saw \resultnumber{mnist/rs/fid} and \resultnumber{claim/fid-of-rs-on-mnist}."
    experiment.paths.findings().write_text(rf"\setfinding{{abstract}}{{{said}}}")
    assert "We saw 31.2 and 31.2." in paper_of(experiment)
    other = made_up({"rs": 1}, folder="other")
    assert "setfinding" not in reproduction.findings(other)


def test_labels_stay_as_typed_in_the_legend_and_the_pdf(made_up):
    labels = {"rs": "_mine", "sw": "a--b,,c", "cw": '"q" `r\''}
    entries = schema.load().model_dump(exclude_unset=True)["model_settings"]
    entries |= {name: entries[name] | {"label": label} for name, label in labels.items()}
    experiment = made_up(dict.fromkeys(labels, 1), model_settings=entries, epochs=5)
    (legend,) = curves.by_epoch(experiment, experiment.runs()).subfigs[0].legends
    assert [text.get_text() for text in legend.texts] == [*labels.values()]
    text = paper_of(experiment)
    assert all(f"{label} 1 1.0" in text for label in labels.values())


def test_the_paper_builds_even_if_every_run_diverged_at_once(made_up):
    experiment = made_up(dict.fromkeys(["rs", "reconstruction_only", "latent_only"], 1))
    for run in experiment.runs():
        diverge(experiment, run, 1)
    assert "RS on MNIST (seed 0, epoch 1)" in paper_of(experiment)
    assert experiment.paths.product("index.html").read_text().count("diverged in epoch 1") == 3


def test_the_tables_paste_into_a_two_column_paper(study, tmp_path):
    experiment = study()
    artifacts = {k: one for k, one in catalogue(experiment).items() if one.path.suffix == ".tex"}
    for artifact in artifacts.values():
        make(experiment, artifact, artifact.path)
    narrow = [artifacts.pop(name).path for name in ("summary_table", "settings_table")]
    text = pasted(tmp_path, narrow, [artifact.path for artifact in artifacts.values()])
    assert re.search(r"Mine 100 16 3 41\.0\s*±\s*2\.5", text)


def test_a_studys_paper_has_the_users_figure_table_and_numbers(study):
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
    changes = "model_settings.rs={conditional: true, score_epochs: [5]}"
    experiment = study("seeds=0", "model_settings.mine.grid.latent_dim=8", changes)
    for run in experiment.runs():
        diverge(experiment, run, 1)
    for artifact in catalogue(experiment).values():
        make(experiment, artifact, **artifact.files)
    paper.build(experiment, PAPER, experiment.paths.product("paper.pdf"))
    assert "Mine 10 8 1 diverged" in pdf_text(experiment.paths.product("paper.pdf"))
    page = experiment.paths.product("index.html").read_text()
    assert r"<h1>100% \input{x} &amp; &lt;b&gt;</h1>" in page
    assert page.count("<figure>") == page.count('<img src="data:image/webp') == 11


@pytest.mark.parametrize(
    ("setting", "key"),
    [
        ("title=Söz və sətir", "title"),
        ("authors=[Ħamrun]", "authors"),
        ("model_settings.rs.label=ɛ", "model_settings.rs.label"),
        ("model_settings.mine.label=ɸ", "model_settings.mine.label"),
        ("dataset_settings.fashion_mnist.label=Мода", "dataset_settings.fashion_mnist.label"),
    ],
)
def test_a_character_that_latex_lacks_is_refused_by_its_key(study, setting, key):
    with pytest.raises(InputError, match=f"^{key}: pdfLaTeX cannot print"):
        paper_inputs.check(study("seeds=0", setting), PAPER, lambda path: False)


def test_the_characters_that_skip_the_check_do_print():
    assert latex.first_unprintable(latex.PRINTABLE + "ə") == "ə"


def test_the_tarball_has_only_what_latex_read_and_builds_with_pdflatex_alone(study, tmp_path):
    experiment = study("seeds=0", "models=rs", "title=Știință, Łódź & β")
    write(
        "paper/discussion.tex",
        r"\graphicspath{{./figures/}}\includegraphics[width=3cm]{interpolations}"
        r"\input{parts/more} \cite{book}\bibliographystyle{plain}\bibliography{refs}",
    )
    write("paper/parts/more.tex", "More text.")
    write("paper/refs.bib", "@misc{book, title={Cited work}, key={book}}")
    for private in ("reviews.txt", "paper.tex.bak", "paper.log", "old.tex", "figures/reviews.png"):
        write(f"paper/{private}", "confidential")
    text = built(experiment)
    assert "ód" in text
    assert "U+" not in text[:100]
    assert f"rsvae {rsvae.__version__}" in text
    paper.pack(experiment, PAPER, tmp_path / "arxiv.tar.gz")
    with tarfile.open(tmp_path / "arxiv.tar.gz") as archive:
        archive.extractall(folder := tmp_path / "unpacked", filter="data")
        assert set(archive.getnames()) == {
            *("paper.tex", "paper.bbl", "results.tex", "macros.tex", "discussion.tex"),
            *(f"figures/{name}.pdf" for name in ("interpolations", "sample_sheet", "traces")),
            *(f"tables/{name}_table.tex" for name in ("facts", "settings", "models")),
            "parts/more.tex",
        }
    assert "reviews" not in (folder / "macros.tex").read_text()
    for _ in range(2):
        run_command(
            "pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex", cwd=folder
        )
    assert "Cited work" in text
    assert pdf_text(folder / "paper.pdf") == text


def test_the_version_names_the_commit_that_pip_recorded(tmp_path, monkeypatch):
    clone, record = tmp_path / "my clone", tmp_path / "rsvae-1.dist-info/direct_url.json"
    monkeypatch.syspath_prepend(tmp_path)

    def version(**origin):
        write(record, json.dumps({"url": clone.as_uri(), **origin}))
        return paper.version().removeprefix(rsvae.__version__)

    write(clone / "src/code.py", "")
    identity = "-c", "user.name=Test", "-c", "user.email=test@example.org"
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Start"]):
        run_command("git", *arguments, cwd=clone)
    commit = run_command("git", "rev-parse", "--short", "HEAD", cwd=clone).strip()
    assert version(dir_info={"editable": True}) == f", commit {commit}"
    write(clone / "src/code.py", "changed")
    assert version(dir_info={"editable": True}) == f", commit {commit} with local changes"
    assert version(dir_info={}) == ""
    assert version(vcs_info={"commit_id": "0123456789"}) == ", commit 0123456"
