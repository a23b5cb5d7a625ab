import pytest

from rclib import RclibError, Study
from rclib.lab.launch import chapters, forecast
from rclib.util import machine


def test_a_dry_run_says_what_it_would_fetch_and_train_and_does_neither(capsys):
    chapters.run_chapters(Study("cnn_full"), [], dry_run=True)
    said = capsys.readouterr().out
    assert "cnn_stories" in said and "glove" in said.lower()
    assert "train stanford_reader: about" in said and "In all, about" in said
    assert not list(machine.outputs_dir().glob("*/runs/*")) and not list(
        machine.data_dir().glob("*")
    )


def test_what_is_done_is_not_forecast():
    study = Study("demo", demo_passages=20, epochs=1, hidden_size=4, train_missing=False)
    assert list(forecast.forecast(study, ["03", "04"]).work) == ["train stanford_reader"]
    study.run("stanford_reader")
    assert (
        str(forecast.forecast(study, ["03", "04"])) == "To download: nothing.\nTo train: nothing."
    )


@pytest.mark.parametrize(
    ("dataset", "gpus", "is_said"),
    [("cnn", [], True), ("cnn", ["a card"], False), ("cnn_full", [], False)],
)
def test_days_on_a_cpu_are_said_at_once_with_the_alternatives(
    dataset, gpus, is_said, monkeypatch, capfd
):
    monkeypatch.setattr(forecast, "gpus", lambda: gpus)
    monkeypatch.setattr(forecast, "_peak", lambda: 50e9)
    forecast.warn_if_slow(Study(dataset))
    said = capfd.readouterr().err
    assert (
        all(word in said for word in ("days", "`cnn_full`", "`reference`")) if is_said else not said
    )


def test_a_hyperparameter_that_the_chosen_notebooks_would_ignore_is_refused():
    with pytest.raises(RclibError, match="`trees` would have no effect"):
        chapters.run_chapters(Study("demo", trees=3), ["03"], dry_run=True)


def test_with_trained_on_no_chapter_that_trains_is_run(monkeypatch):
    ran = []
    monkeypatch.setattr(
        chapters, "execute", lambda notebook, *_, **__: ran.append(notebook.name[:2])
    )
    study = Study("demo", demo_passages=20, trained_on="cnn_full", language_model="a/model")
    chapters.run_chapters(study, [], dry_run=False)
    assert ran == ["01", "04", "06", "07"]
    assert list(forecast.forecast(study, ran).work) == ["score masked_lm"]


def test_stories_that_are_at_hand_are_not_taken_for_the_whole_corpus(tmp_path):
    (tmp_path / "stories").mkdir()
    (tmp_path / "stories" / "a.story").write_text("Ann met Bo.\n\n@highlight\n\nAnn met Bo")
    study = Study("cnn_quick", data_path=tmp_path / "stories", splits="none", embeddings="random")
    expected = forecast.forecast(study, ["02", "03"])
    assert "train stanford_reader: no estimate" in str(expected)
    assert "about" not in str(expected)


def test_the_time_follows_the_questions_that_there_are():
    studies = [Study("demo", demo_passages=n, device="cpu") for n in (20, 200)]
    small, large = (forecast.forecast(study, ["03"]).seconds for study in studies)
    assert large / small == pytest.approx(10, rel=0.3)


def test_no_time_of_this_cpu_is_given_for_a_gpu():
    said = str(forecast.forecast(Study("cnn_quick", device="cuda"), ["03"]))
    assert "train stanford_reader on the GPU: no estimate" in said
    assert "this CPU" not in said
