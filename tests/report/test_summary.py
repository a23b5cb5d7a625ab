"""The short paper that the report opens with says what the saved tables say."""

import pandas as pd
import pytest

from rclib.lab.runs.record import read_record
from rclib.lab.runs.run import PRETRAINED, SHIPPED
from tests.report.saved import (
    page,
    results_rows,
    start_project,
    store_chapter,
    store_results,
    store_run,
    store_table,
    text_of,
    words_of,
)

REBUILT = {"origin": "rebuilt", "family": "cnn"}
CLASSIFIER = "classifier,test,1000,70,d,r,Classifier,,"
READER = "stanford_reader,test,1000,76,d,s,Stanford reader,,"
TABLE_2 = "system,split,n,value,run_names,data,name,notes,shipped"
CLAIMS = (
    "conclusion,claim,is_main,paper,verdict,reason,measure,"
    "source,split,labels,decides,value,low,high,decimals,data,shipped"
)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    start_project(tmp_path)
    monkeypatch.chdir(tmp_path)


def abstract(report):
    sentences = words_of(report, "#abstract span")
    assert len(sentences) == 5
    return sentences


def alternatives(element):
    return [" ".join(each["aria-label"].split()) for each in element.select("svg[role=img]")]


def store_both_systems():
    store_results(CLASSIFIER, READER, **REBUILT)
    store_run("s", "stanford_reader", epochs=4, optimizer="muon")


def test_the_abstract_and_its_picture_keep_ours_apart_from_the_published():
    store_both_systems()
    report = page()
    assert abstract(report)[1:] == [
        "We apply their methods to questions that we rebuilt from CNN stories.",
        "On rebuilt test, the classifier scores 70.0% and the Stanford reader, with a training "
        "recipe of our own, scores 76.0%, against the published 67.9% and 73.6% on official CNN "
        "test.",
        "The paper's six conclusions have not been judged on these results yet.",
        "The highest score on rebuilt test is that of “Stanford reader”, 76.0%.",
    ]
    assert alternatives(report.header) == [
        "Ours, with our own recipe or system: 76.0 [73.3, 78.5]. "
        "Published, on official CNN test: 73.6.",
        "Ours: 70.0 [67.1, 72.8]. Published, on official CNN test: 67.9.",
    ]
    assert "not reproduced here" in text_of(report, "#limits")
    assert "rclib run demo 04 05 06" in text_of(report, "#verdict")


def test_marks_lie_where_their_axis_says():
    store_both_systems()
    figure = page().header.figure
    ticks = [(float(each.text), float(each["x"][:-1])) for each in figure.select("tfoot text")]
    (low, left), (high, right) = ticks[0], ticks[-1]
    places = [float(mark["x"][:-1]) for mark in figure.select("tbody svg svg")]
    values = [low + (place - left) * (high - low) / (right - left) for place in places]
    assert values == pytest.approx([76, 73.6, 70, 67.9], abs=0.01)


def test_the_papers_recipe_leads_once_it_has_been_run():
    store_both_systems()
    store_run("p", "stanford_reader", {"history": [{"epoch": 12}]}, epochs=30)
    title = "Stanford reader, the paper's recipe"
    store_table("table_2", TABLE_2, f'"{title}",test,1000,73,p,d,stanford_reader,,False')
    report = page()
    assert "the Stanford reader with the paper's recipe scores 73.0%" in abstract(report)[2]
    assert words_of(report, ".summary tbody th")[0] == title
    assert "not reproduced" not in text_of(report, "#limits")
    assert results_rows(report)[0][0].endswith("one seed; ended after 12 of 30 epochs")


def test_the_first_figure_says_how_many_members_an_ensemble_has():
    store_both_systems()
    store_run("t", "stanford_reader", seed=1)
    line = '"Stanford reader, ensemble",test,1000,78,s+t,d,stanford_reader_ensemble,,False'
    store_table("table_2", TABLE_2, line)
    assert words_of(page(), ".summary tbody th")[0] == "Stanford reader, ensemble of 2"


def test_the_first_figure_has_a_users_system_as_an_extension_and_not_a_shipped_one():
    store_results(CLASSIFIER, "mine,test,1000,80,d,m,Mine,,", **REBUILT)
    store_run("m", "mine")
    (folder,) = SHIPPED.glob("runs/fine_tuned*")
    line = f"Fine-tuned encoder,test,3281,81,{read_record(folder).id},d,fine_tuned,,True"
    store_table("table_2", TABLE_2, line)
    report = page()
    assert "Fine-tuned encoder" in results_rows(report)[0][0]
    assert words_of(report, ".summary tbody th") == ["Mine", "Classifier"]
    assert alternatives(report.header)[0].startswith("Ours, with our own recipe or system: 80.0")


def test_a_shipped_row_is_never_passed_off_as_run_here():
    store_results(CLASSIFIER, "word_distance,test,1000,50,d,w,Word distance,,", **REBUILT)
    id = read_record(SHIPPED / "runs" / "stanford_reader").id
    line = f"Stanford reader (shipped),test,3281,75.6,{id},d,stanford_reader,,True"
    store_table("table_2", TABLE_2, line)
    claim = "i,A,True,1,supported,,In %,Reproduction,test,,True,75,74,76,1,d,True"
    store_table("claims_results", CLAIMS, claim)
    report = page()
    _, _, scores, verdicts, best = abstract(report)
    assert "75.6% (from rclib's shipped predictions, on 3,281 questions)" in scores
    assert "shipped predictions standing in" in verdicts
    assert best.startswith("Of the systems that were run here") and "70.0%" in best
    assert results_rows(report)[0][1] == "75.6 [74.1, 77.0] n = 3,281"
    assert "from the shipped predictions: supported" in text_of(report, "#conclusion-i")
    assert "rebuilt test (shipped)" in words_of(report, "#conclusion-i figure th")
    assert "was not run here" in text_of(report, "#limits")


def test_notes_and_warnings_stand_beside_a_score_and_pretraining_is_noted_once():
    store_results(
        CLASSIFIER,
        "mine,test,1000,90,d,m,Mine,,12 answers are missing.",
        f'masked_lm,test,1000,80,d,lm,Model,"{PRETRAINED}",',
        f'best,test,1000,85,d,r+lm,Blend,"{PRETRAINED}",',
        **REBUILT,
    )
    store_run("m", "mine")
    store_run("lm", "masked_lm")
    report = page()
    assert abstract(report)[4].endswith("“Mine”, 90.0% (12 answers are missing).")
    assert "12 answers are missing." in words_of(report, ".summary tbody th")[0]
    names = [row[0] for row in results_rows(report)]
    assert names[1:] == ["Mine 12 answers are missing.", "Model †", "Blend † 2 members"]
    assert text_of(report, "#results").count(PRETRAINED) == 1


def test_the_best_pretrained_score_comes_with_the_best_from_scratch():
    store_results(CLASSIFIER, f'masked_lm,test,1000,80,d,lm,Model,"{PRETRAINED}",', **REBUILT)
    assert abstract(page())[4].endswith(
        "80.0% (pretrained, and may have seen these articles); "
        "with no language model, rclib's systems reach 70.0%."
    )


def test_a_tie_for_the_highest_score_names_both():
    store_results(CLASSIFIER, "mine,test,1000,70,d,m,Mine,,", **REBUILT)
    assert abstract(page())[4].endswith("is that of “Classifier” and “Mine”, 70.0%.")


def test_a_conclusion_has_its_verdict_and_findings_never_give_one():
    store_both_systems()
    lead = "ii,A beats <B>,True,'+5,supported,,The lead in points,Reproduction"
    gain = "ii,F gains 2,False,'+2,undecided,,The gain in points,Reproduction"
    store_table(
        "claims_results",
        CLAIMS,
        f"{lead},test,,True,3,1,5,1,d,",
        f"{lead},eval,model-labelled,False,-0.01,-4,-0.04,1,9 real CNN,",
        f"{gain},test,,True,1.97,1,3,2,d,",
        "i,C wins,True,69,not yet run,0 seeds,Score in %,Finding: Our recipe,test,,,76,73,79,1,d,",
        "ii,E matters,False,much,cannot be tested here,no E,The loss,,,,False,,,,,d,",
    )
    report = page()
    assert words_of(report, "h3 .verdict") == ["not yet run", "supported", *["not yet judged"] * 4]
    assert abstract(report)[3].endswith(
        "one is supported, one awaits runs that have not been made and four are not yet judged."
    )
    first = text_of(report, "#conclusion-i p")
    assert "Verdict: not yet run (0 seeds)." in first and "decides" not in first
    assert "As a finding only, our recipe gives 76.0 [73.0, 79.0] on rebuilt test." in first
    assert alternatives(report.select_one("#conclusion-i"))[0].endswith("CNN test: 69.4.")

    second = report.select_one("#conclusion-ii")
    assert "Main claim: a beats <B>. In the paper: +5." in text_of(second, "p")
    assert "gives +3.0 [+1.0, +5.0] on rebuilt test, which decides." in text_of(second, "p")
    assert words_of(second, ".decides") == [
        "+3.0 [+1.0, +5.0] rebuilt test",
        "+1.97 [+1.00, +3.00] rebuilt test",
    ]
    assert "[−4.0, −0.04] real CNN, model-labelled" in text_of(second, ".estimate")
    assert text_of(second, "summary").endswith("1 supported, 1 undecided, 1 cannot be tested here")
    assert words_of(report, "#verdict code") == ["rclib run demo 05 06"]


def test_the_abstract_says_which_verdicts_rest_on_a_models_labels():
    store_both_systems()
    claim = "v,A,True,94,contradicted,,In %,Reproduction,test,model-labelled,True,75,74,76,1,d,"
    store_table("claims_analysis", CLAIMS, claim)
    assert abstract(page())[3].endswith("; we judge (v) on model-labelled categories.")


def test_too_few_seeds_decide_nothing():
    store_both_systems()
    claim = "i,A,True,1,not yet run,2 of 5 seeds,In %,Reproduction,test,,True,75,74,76,1,d,"
    store_table("claims_results", CLAIMS, claim)
    conclusion = page().select_one("#conclusion-i")
    assert "gives 75.0" in text_of(conclusion, "p") and "decides" not in str(conclusion)


@pytest.mark.parametrize(
    ("about", "reason"),
    [
        ({"origin": "demo"}, "this is generated text"),
        ({"origin": "custom"}, "they are about other data"),
        (REBUILT | {"description": "There is no train split"}, "nothing is trained on this data"),
        ({"origin": "partial", "family": "cnn"}, "it is small"),
    ],
)
def test_data_that_can_test_no_claim_says_why(about, reason):
    store_results(CLASSIFIER, **about)
    claim = "i,A,True,1,cannot be tested here,it is small,B,,,,False,,,,,d,"
    store_table("claims_results", CLAIMS, claim)
    report = page()
    assert abstract(report)[3].endswith(f"cannot be tested here, as {reason}.")
    assert not report.select(".verdict")


def test_the_demo_claims_nothing_and_points_to_the_real_report():
    store_results(CLASSIFIER, origin="demo")
    report = page()
    assert "reproduce nothing" in abstract(report)[1]
    assert abstract(report)[2] == "On test, the classifier scores 70.0%."
    assert "outputs/reference/cnn_full/report.html" in report.header.text
    store_results(CLASSIFIER, **REBUILT)
    assert "cnn_full" not in page().text


def test_a_transfer_says_that_nothing_was_trained():
    title = "Classifier, trained on rebuilt CNN"
    line = f'classifier_from_elsewhere,test,100,60,d,t,"{title}",,'
    store_results(line, origin="official", family="cnn")
    store_run("t", "classifier")
    store_chapter(papermill={"parameters": {"trained_on": "cnn_full"}})
    sentences = abstract(page())
    assert sentences[1].startswith("We train nothing here")
    assert "trained on rebuilt CNN" in sentences[2] and "published 67.9%" in sentences[2]


def test_a_chapter_with_no_scores_gives_a_summary_with_none():
    store_chapter()
    report = page()
    assert abstract(report)[2] == "No system has been scored yet."
    assert not report.select("svg, #findings")


def test_findings_come_from_tables_of_the_present_data():
    store_both_systems()
    store_table(
        "reader_ablations",
        "variant,runs,value,low,high,split,data",
        "tanh_attention,3,-1.4,-2,-1,test,d",
        "my_change,1,0.2,-1,1,test,d",
        "lstm,0,,,,test,d",
    )
    store_table(
        "training_size",
        "system,questions,accuracy,low,high,split,data",
        *("classifier,10,60,55,65,test,d", "classifier,1000,70,65,75,test,d"),
        *("reader,10,30,25,35,test,d", "reader,100,65,60,70,test,d", "reader,900,76,70,80,test,d"),
    )
    columns = "template is,template,value,low,high,split,data"
    store_table("table_3", columns, "removed,position,-3,-4,-2,test,other data")
    report = page()
    assert words_of(report, "#findings h3") == [
        "What more data is worth",
        "What the reader relies on",
    ]
    sizes, changes = words_of(report, "#findings .beside > div > p")
    assert "The reader scores 30.0% with 10 training questions, and 76.0% with 900." in sizes
    assert sizes.endswith("best score is 900.")
    assert "a clear loss for tanh attention (−1.4)" in changes
    assert "too close to call for my change (+0.2)" in changes and "LSTM" not in changes


def test_a_walk_names_only_its_clear_losses_and_keeps_its_order():
    store_both_systems()
    store_table(
        "walk_to_attentive",
        "step,runs,value,low,high,change,change_high,split,data",
        "Start,3,70,69,71,,,test,d",
        "small,3,68,67,69,-2,-1,test,d",
        "unclear,3,67.5,66,69,-0.5,0.4,test,d",
        "large,1,62,61,63,-5.5,-4,test,d",
    )
    report = page()
    (said,) = words_of(report, "#findings .beside > div > p")
    assert "from 70.0% to 62.0%" in said
    assert "The clear losses come with large (−5.5) and small (−2.0)." in said
    drawn = text_of(report, "#findings figure")
    assert drawn.index("Start") < drawn.index("small") < drawn.index("large")
    assert "from 1 to 3 seeds each" in drawn


def test_the_shipped_tables_give_each_conclusion_a_picture():
    store_both_systems()
    main_claims = []
    for file in SHIPPED.glob("tables/claims_*.csv"):
        store_table(file.stem, file.read_text(encoding="utf-8"))
        main_claims.append(pd.read_csv(file).query("is_main"))
    verdicts = pd.concat(main_claims).groupby("conclusion").verdict.first()
    report = page()
    assert words_of(report, "h3 .verdict") == list(verdicts)
    assert [len(each.select("figure")) for each in report.select("#verdict article")] == [1] * 6
