"""The committed results are small, hold no news text, and are what the manual says."""

import re
from dataclasses import replace
from itertools import pairwise

import pandas as pd
import pytest

from rclib import RclibError, Study, compare
from rclib.lab.analysis import verdicts
from rclib.lab.analysis.rows import papers_row
from rclib.lab.runs.run import Run
from rclib.util import machine
from scripts import readme_figure
from tests.runs.projects import write_questions

ROOT = machine.shipped()
REFERENCE = ROOT / "outputs" / "reference"
FULL = REFERENCE / "cnn_full"
FILES = [
    file
    for name in ("cnn_full/**/*", "demo/*", "README.md")
    for file in REFERENCE.glob(name)
    if file.is_file()
]


def test_they_are_under_55_mb():
    assert 1_000_000 < sum(file.stat().st_size for file in FILES) < 55_000_000


def test_it_has_no_news_text_and_no_paths_but_the_demo_has_its_examples():
    for file in (
        file for file in FILES if file.suffix not in (".png", ".pdf", ".pt", ".parquet", ".npz")
    ):
        text = re.sub(r"base64,[^\"]+", "", file.read_text(encoding="utf-8"))
        assert not re.search(r"/(tmp|home|root|work|Users)/", text), file
        quotes = bool(
            re.search(
                r"@entity\d+ +[a-z]+ |[a-z] @entity\d",
                re.sub(r"<code>.*?</code>|<[^>]+>", "", text),
            )
        )
        assert quotes == ("example-browser" in text) == (file.parent.name == "demo"), file


def test_the_predictions_hold_ids_markers_and_numbers_only():
    for file in (files := list(FULL.glob("runs/*/predictions/*.parquet"))):
        words = (
            pd.read_parquet(file)
            .select_dtypes(exclude=["number", "bool"])
            .drop(columns="probabilities", errors="ignore")
        )
        assert list(words) in (["id", "prediction", "answer"], ["prediction"])
        assert not words.stack().str.contains(" ").any(), file
    assert files


def test_every_run_was_trained_without_wide_and_all_but_the_slowest_are_scored_on_it():
    study = Study("reference")
    runs = list(map(Run, FULL.glob("runs/*")))
    assert {run.record.corpus for run in runs} == {study.data_hash}
    assert max(run.record.train_questions or 0 for run in runs) == 352_515
    assert [run.name for run in runs if not run.stored(study.data.splits["wide"])] == ["masked_lm"]


def shipped_claims():
    return pd.concat(
        pd.read_csv(FULL / "tables" / f"{name}.csv") for name in verdicts.TABLES.values()
    )


def test_the_manual_gives_every_shipped_verdict():
    claims = shipped_claims().drop_duplicates("claim")
    manual = (ROOT / "docs" / "results.md").read_text(encoding="utf-8").replace("**", "")
    quoted = re.findall(rf"\| ([^|\n]+) \| ({'|'.join(verdicts.WORDS)}) \|", manual)
    assert dict(quoted) == dict(zip(claims.claim, claims.verdict, strict=True))


def test_the_manual_gives_the_estimate_that_decides_each_claim():
    claims = shipped_claims()
    manual = (ROOT / "docs" / "results.md").read_text(encoding="utf-8").replace("−", "-")
    rows = manual.replace("**", "").splitlines()
    for line in claims[claims.decides].itertuples():
        (number,) = [i for i, row in enumerate(rows) if f"| {line.claim} |" in row]
        while "| The same |" in rows[number]:
            number -= 1
        assert f"{line.value:.1f} [{line.low:.1f}, {line.high:.1f}]" in rows[number]


def test_only_an_estimate_of_the_reproduction_gives_a_verdict():
    claims = shipped_claims()
    judged = claims[~claims.verdict.isin([verdicts.NOT_YET_RUN, verdicts.UNTESTABLE])]
    deciding = judged[judged.decides]
    assert sorted(deciding.claim) == sorted(set(judged.claim))
    assert set(deciding.source) == {verdicts.REPRODUCTION}


def test_every_ablation_is_run_and_those_that_the_paper_makes_a_claim_about_have_three_seeds():
    runs = pd.read_csv(FULL / "tables" / "reader_ablations.csv", index_col="variant").runs
    assert (runs >= 1).all()
    claimed = ["tanh_attention", "output_layer", "whole_vocabulary", "original_ids"]
    assert (runs[claimed] >= 3).all()


def quoted_scores(page):
    """By system, the scores on rebuilt test and on the real questions in a page's first table."""
    text = (ROOT / page).read_text(encoding="utf-8").replace("**", "")
    table = text[text.index("| Accuracy (%) |") :].partition("\n\n")[0]
    rows = re.findall(r"^\| ([^|(]+?)(?: \(.*\))? \| ([\d.]+) \| ([\d.]+) \|", table, re.M)
    return {name: (test, real) for name, test, real in rows}


def test_the_manual_quotes_every_system_that_has_been_run_and_the_readme_some():
    table = readme_figure.shipped_scores().pivot(index="system", columns="split", values="value")
    measured = {name: (f"{row.test:.1f}", f"{row['eval']:.1f}") for name, row in table.iterrows()}
    assert quoted_scores("docs/results.md") == measured
    assert set() < quoted_scores("README.md").items() < measured.items()


def anchors(page):
    """The names that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_in_the_manual_leads_somewhere():
    for page in (*ROOT.glob("*.md"), REFERENCE / "README.md", *ROOT.glob("docs/*.md")):
        for link in re.findall(r"\]\((?!https?:)([^)]+)", page.read_text(encoding="utf-8")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {link}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {link}"


def test_the_demo_leads_to_the_real_report():
    (path,) = re.findall(
        r"or read <code>(.+?)</code>", (REFERENCE / "demo" / "report.html").read_text("utf-8")
    )
    assert (ROOT / path).samefile(FULL / "report.html")


def test_the_shipped_questions_have_no_words():
    table = pd.read_parquet(FULL / "questions.parquet")
    tokens = {token for text in (*table.passage, *table.question) for token in text.split()}
    assert {token for token in tokens if not re.fullmatch(r"@entity\d+", token)} == {
        "_",
        ".",
        "@placeholder",
    }


def test_reference_gives_the_recorded_scores_with_no_data_and_makes_no_others():
    study, recorded = Study("reference"), pd.read_csv(FULL / "tables" / "results.csv")
    for line in recorded[
        recorded.system.isin(["classifier", "stanford_reader", "word_distance"])
    ].itertuples():
        run = study.find(line.system)
        assert run.id == line.run and run.accuracy(study.data.splits[line.split]) == pytest.approx(
            line.accuracy, abs=1e-3
        )
    assert compare(study, "classifier", "stanford_reader").runs.tolist() == ["1", "5"]
    with pytest.raises(RclibError, match="no text"):
        study.run("classifier", trees=3)
    with pytest.raises(RclibError, match=r"cnn_stories\.tgz is not in"):
        study.run(lambda question: "@entity1")


def run_on_a_copy_of(questions, tmp_path):
    """A perfect function's run on a data set of one's own, which has these questions."""
    write_questions(tmp_path / "data" / "test.jsonl", questions)
    (tmp_path / "mine.yaml").write_text("data_path: data")
    answers = {question.id: question.answer for question in questions}
    return Study(tmp_path / "mine.yaml").run(lambda question: answers[question.id])


def test_a_users_run_is_paired_with_the_shipped_ones_on_the_questions_that_both_have(tmp_path):
    study = Study("reference")
    shared = {split: study.data.splits[split].take(slice(5, 45)) for split in ("test", "wide")}
    strangers = [replace(question, id=f"other-{question.id}") for question in shared["test"]]
    run = run_on_a_copy_of([*shared["wide"], *strangers, *shared["test"]], tmp_path)
    compare("reference", "classifier", run.folder, out=tmp_path / "t.csv")
    lines = pd.read_csv(tmp_path / "t.csv").dropna(subset="difference").set_index("split")
    assert lines.n.to_dict() == {"test": 40, "wide": 40}
    for split, corpus in shared.items():
        lead = 100 - study.find("classifier").accuracy(corpus)
        assert lines.difference[split] == pytest.approx(lead, abs=1e-3)


def test_other_questions_under_the_shipped_ids_are_not_paired(tmp_path):
    questions = list(Study("reference").data.dev.take(slice(0, 400, 10)))
    others = [replace(a, id=b.id) for a, b in pairwise(questions)]
    with pytest.raises(RclibError, match="other answers or candidates"):
        compare("reference", "classifier", run_on_a_copy_of(others, tmp_path).folder)


@pytest.mark.realdata
@pytest.mark.parametrize("system", sorted(file.parent.name for file in FULL.glob("*/*/weights.pt")))
def test_the_shipped_weights_give_their_recorded_scores_on_the_real_questions(
    system, real_data, tmp_path
):
    (tmp_path / "real.yaml").write_text(f"eval_path: {real_data / 'sample' / 'cnn'}")
    questions, run = Study(tmp_path / "real.yaml").data.splits["eval"], Run(FULL / "runs" / system)
    assert len(questions) == 553 and questions.accuracy(
        run.system.scores(questions)
    ) == run.accuracy(questions)


def test_shipped_runs_are_combined_only_where_they_keep_the_probabilities_for_it():
    study = Study("reference")

    def scored_splits(name):
        table = compare(study, "classifier", name).iloc[1]
        return {split for split in study.data.reported if re.match(r"\d", cell_of(table, split))}

    def cell_of(table, split):
        return next((str(table[c]) for c in table.index if c.startswith(f"{split} (")), "")

    assert scored_splits("stanford_reader+classifier") == {"dev", "test", "eval"}
    assert scored_splits("stanford_reader_ensemble") == {"dev", "test", "wide", "eval"}
    with pytest.raises(RclibError, match="keeps too few probabilities"):
        scored_splits("control+classifier")


def test_the_papers_reader_is_shipped_and_says_where_it_was_trained_when_it_scores_other_data():
    study = Study("demo", demo_passages=20, trained_on="cnn_full")
    study.run("stanford_reader", "papers_recipe")
    row = papers_row(study)
    assert row.title == "Stanford reader, the paper's recipe, trained on rebuilt CNN"
    assert len(row.runs) == 1
