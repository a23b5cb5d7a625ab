import shutil
import subprocess

import pandas as pd
import pytest

from rclib import RclibError, Study, compare
from rclib.ingest.export import export
from rclib.lab.analysis.intervals import paired, wilson
from rclib.lab.runs.scoring import score

AWKWARD = r"[α] 50% A&B_c #1 {x} $y^2$ ~ \z <|> --é ≥"


@pytest.fixture
def study():
    return Study("demo", demo_passages=60, parser="none")


def oracle(study, tmp_path, title):
    pd.DataFrame([{"id": q.id, "prediction": q.answer} for q in study.data.splits["test"]]).to_csv(
        tmp_path / "p.csv"
    )
    return score(study, tmp_path / "p.csv", title)[0]


def first(question):
    return question.candidates[0]


def test_the_figures_are_the_runs_own_and_paired_with_the_first(study, tmp_path):
    oracle(study, tmp_path, "=oracle")
    table = compare(study, "max_frequency", [first, "=oracle"], out=tmp_path / "t.csv")
    numbers, test = (
        pd.read_csv(tmp_path / "t.csv").set_index(["system", "split"]),
        study.data.splits["test"],
    )
    base, own = study.run("max_frequency"), study.run(first)
    expected = [
        *wilson(own.accuracy(test), len(test)),
        *paired(own.correct(test), base.correct(test), test.passages),
    ]
    assert numbers.loc["first", "test"]["accuracy":"difference_high"].tolist() == pytest.approx(
        expected, abs=1e-3
    )
    assert numbers.difference["'=oracle"].to_dict() == {
        "test": pytest.approx(100 - base.accuracy(test), abs=1e-3)
    }
    assert (
        table.index.tolist() == ["Maximum frequency", "first", "=oracle"]
        and "demo data" in table.attrs["caption"]
    )
    assert table.loc["=oracle"].iloc[1] == table.loc["Maximum frequency", "test difference"] == ""


def test_runs_are_named_by_id_or_blended_and_nothing_is_trained(study):
    runs = [study.run("word_distance", distance_cap=cap) for cap in (2, 8)]
    table = compare(study, runs[0].id, runs[1], "word_distance+max_frequency")
    assert table.index.is_unique and table.index[2] == "Word distance + Maximum frequency"
    for name, message in [
        ("stanford_reader", "`rclib run demo 03 .*-p demo_passages 60"),
        ("without_frequency", "-p variant without_frequency"),
        ("word_distance_ensemble", "two seeds"),
        ("word_distanse", "Did you mean 'word_distance'"),
    ]:
        with pytest.raises(RclibError, match=message):
            compare(study, name)
    with pytest.raises(RclibError, match=r"\.tex, \.md or \.csv"):
        compare(study, "max_frequency", out="table.pdf")


def test_a_title_stays_text_in_markdown(study, tmp_path):
    from nbconvert.filters import markdown2html

    compare(study, oracle(study, tmp_path, "<b>*a*|[b](c)"), "max_frequency", out=tmp_path / "t.md")
    page = markdown2html((tmp_path / "t.md").read_text(encoding="utf-8"))
    assert "<td>&lt;b&gt;*a*|[b](c)</td>" in page and page.count("<tr>") == 3


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles_whatever_a_system_is_called(study, tmp_path):
    compare(
        study,
        oracle(study, tmp_path, AWKWARD),
        "max_frequency",
        "word_distance",
        out=tmp_path / "table.tex",
    )
    paper = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    (tmp_path / "paper.tex").write_text(paper)
    words = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    table = (tmp_path / "table.tex").read_text(encoding="utf-8")
    assert r"50\% A\&B\_c" in table and r"\toprule" in table and "$-$" in table


def test_a_difference_stays_within_100_points_and_keeps_its_width(study, tmp_path):
    rows = [
        (q.id, next(other for other in q.candidates if other != q.answer))
        for q in study.data.splits["test"]
    ]
    pd.DataFrame(rows, columns=["id", "prediction"]).to_csv(tmp_path / "wrong.csv")
    never, always = (
        score(study, tmp_path / "wrong.csv", "never")[0],
        oracle(study, tmp_path, "always"),
    )
    assert (
        compare(study, never, always).loc["always", "test difference"] == "+100.0 [+91.8, +100.0]"
    )
    assert compare(study, always, never).loc["never", "test difference"] == "-100.0 [-100.0, -91.8]"
    with pytest.raises(
        RclibError, match=r"(?s)never has no run on these questions.*on other questions"
    ):
        compare("demo", "never", demo_passages=40)


def test_data_that_is_only_for_testing_takes_a_system_from_elsewhere(study, tmp_path):
    trained, test = study.run("classifier"), study.data.splits["test"]
    (tmp_path / "mine.yaml").write_text(
        f"data_path: {export({'test': test}, tmp_path / 'questions')[0]}"
    )
    with pytest.raises(RclibError, match=r"no training questions.*trained_on"):
        compare(tmp_path / "mine.yaml", "classifier")
    (tmp_path / "demo.yaml").write_text("extends: demo\ndemo_passages: 60\nparser: none\n")
    Study(tmp_path / "demo.yaml").run("classifier")
    for system, origin in [
        ("classifier", tmp_path / "demo.yaml"),
        ("classifier", str(trained.folder)),
        (trained.folder, None),
    ]:
        table = compare(tmp_path / "mine.yaml", system, trained_on=origin)
        assert table.index[0].count("trained on demo data")
        assert table.iloc[0, 1].startswith(f"{trained.accuracy(test):.1f} [")
    with pytest.raises(RclibError, match="no finished run of stanford_reader"):
        compare(tmp_path / "mine.yaml", "stanford_reader", trained_on=str(trained.folder))
