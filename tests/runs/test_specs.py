"""A name means one run: what decides a hyperparameter, and what a run is called."""

import random
from functools import partial

import pandas as pd
import pytest
import torch

from rclib import RclibError, Study, compare, load_settings, predict
from rclib.lab.systems.neural import NeuralSystem
from rclib.util.storage import read_json, write_json
from tests.runs.projects import NET, small, write_project


class Sized(torch.nn.Module):
    def __init__(self, vocabulary_size, hidden_size=8, kernel_size=5):
        super().__init__()
        self.E, self.kernel_size = torch.nn.Embedding(vocabulary_size, hidden_size), kernel_size

    def forward(self, candidates):
        return self.E(candidates).sum(2)


def nth(question, place=0):
    return question.candidates[place]


def test_reading_trains_nothing_and_writes_nothing(monkeypatch):
    study = small(train_missing=True)
    study.run("stanford_reader")
    monkeypatch.setattr(NeuralSystem, "save", lambda *_: pytest.fail("trained"))
    before = {file: file.stat().st_mtime_ns for file in study.folder.rglob("*")}
    reader = small(train_missing=True)
    assert reader.find("deep_lstm") is None
    assert len(reader.seeds("stanford_reader")) == 1
    assert len(reader.results()) == 2 and len(compare(reader, "stanford_reader")) == 1
    with pytest.raises(RclibError, match="has not been run"):
        compare(reader, "deep_lstm")
    assert {file: file.stat().st_mtime_ns for file in study.folder.rglob("*")} == before


def test_a_default_in_the_users_constructor_counts(tmp_path):
    assert small().spec(Sized).settings.hidden_size == 4  # the caller's
    run = Study("demo", demo_passages=40, epochs=1).run(Sized)
    assert run.settings.hidden_size == 8 and run.title == "Sized (epochs=1)"
    assert torch.load(run.folder / "weights.pt")["E.weight"].shape[1] == 8
    (tmp_path / "net.py").write_text(
        NET.replace("vocabulary_size)", "vocabulary_size, hidden_size=8)")
    )
    (tmp_path / "mine.yaml").write_text("extends: demo\n'net.py:Net.hidden_size': 9\n")
    assert Study(tmp_path / "mine.yaml").spec(f"{tmp_path}/net.py:Net").settings.hidden_size == 9


def test_the_callers_value_beats_every_line_of_the_file():
    assert Study(load_settings("demo"), epochs=77).spec("deep_lstm").settings.epochs == 77
    settings = (
        Study("cnn_full")
        .spec("stanford_reader", "tanh_attention", epochs=77, hidden_size=7)
        .settings
    )
    assert (settings.epochs, settings.hidden_size, settings.attention) == (77, 7, "tanh")
    assert Study("cnn_full").spec("stanford_reader", "tanh_attention").settings.hidden_size == 64


@pytest.mark.parametrize("seed", range(10))
def test_a_change_is_in_the_spec_and_its_title_wherever_it_is_given(seed):
    rng = random.Random(seed)
    dataset, system = (
        rng.choice(["demo", "cnn", "cnn_full"]),
        rng.choice(["deep_lstm", "match_reader", "gated_attention"]),
    )
    changes = {
        name: rng.randint(600, 999)
        for name in rng.sample(["epochs", "hidden_size", "batch_size", "seed"], 2)
    }
    specs = Study(dataset).spec(system, **changes), Study(dataset, **changes).spec(system)
    for spec in specs:
        assert spec.differences == {name: str(value) for name, value in changes.items()}
    assert specs[0].choices == specs[1].choices != Study(dataset).spec(system).choices


@pytest.mark.parametrize(
    ("system", "variant", "changes", "message"),
    [
        ("attentive_reader", None, {"attention": "dot"}, "always tanh"),
        ("stanford_reader", "lstm", {"rnn": "gru"}, "always lstm"),
        ("word_distance", None, {"hidden_size": 3}, "no effect"),
        ("classifier", None, {"demo_passages": 30}, "Give it to the Study"),
        (Sized, None, {"kernel_sise": 3}, "Did you mean 'kernel_size'"),
        (Sized, None, {"kernel_size": "three"}, "cannot be 'three'"),
        ("stanford_reader", None, {"kernel_size": 3}, "Unknown parameter"),
    ],
)
def test_an_argument_that_cannot_be_honoured_is_refused(system, variant, changes, message):
    with pytest.raises(RclibError, match=message):
        small().run(system, variant, **changes)


def test_a_command_refuses_a_change_that_none_of_its_systems_takes(tmp_path):
    with pytest.raises(RclibError, match="`hidden_size` would have no effect on Word distance"):
        compare("demo", "word_distance", demo_passages=40, hidden_size=3)
    with pytest.raises(RclibError, match="Did you mean 'place'"):
        compare("demo", "word_distance", nth, demo_passages=40, plase=1)
    with pytest.raises(RclibError, match="no effect"):
        predict("word_distance", tmp_path, epochs=3)
    with pytest.raises(RclibError, match="always tanh"):
        Study("demo", system="attentive_reader", attention="dot").chosen()


def test_an_argument_of_the_users_own_names_the_run(tmp_path):
    study = small(reuse=True)
    run = study.run(Sized, kernel_size=3)
    assert "kernel_size=3" in run.title and run.system.reader.kernel_size == 3
    assert (
        run == study.run(Sized, kernel_size="3") == small(system=Sized, kernel_size=3).find(Sized)
    )
    assert run != study.run(Sized) == study.run(Sized, kernel_size=5)
    assert (
        compare("demo", "word_distance", nth, demo_passages=40, place="1").index[1]
        == "nth (place=1)"
    )


def test_two_partials_of_one_function_are_two_rows():
    study = small()
    runs = [study.run(partial(nth, place=place)) for place in (1, 2)]
    assert [run.title for (run,) in study.extras()] == ["nth (place=1)", "nth (place=2)"]
    assert [set(run.choices(study.data.dev)) for run in runs] == [{1}, {2}]
    assert len(compare(study, partial(nth, place=1), partial(nth, place=2))) == 2


def test_settings_that_a_system_reads_without_naming_them_make_their_own_run(tmp_path):
    class Dumps:
        def __init__(self, settings):
            self.place = settings.model_dump()["hops"]

        def fit(self, *_):
            return []

        save = load = fit

        def scores(self, corpus):
            return corpus.normalise(1.0 + (corpus.candidate_numbers() == self.place))

    assert [small(hops=n).run(Dumps).choices(small().data.dev)[0] for n in (1, 2)] == [1, 2]
    (tmp_path / "v.txt").write_text("the 1 2 3 4\n")
    small(embeddings=tmp_path / "v.txt", embedding_dim=4).run(Sized)
    assert small(embedding_dim=4).find(Sized) is None


def test_the_same_name_in_another_file_is_another_system(tmp_path):
    study = Study(write_project(tmp_path))
    for name, place in (("a", 0), ("b", 2)):
        (tmp_path / f"{name}.py").write_text(NET.replace("PLACE", str(place)))
        study.run(f"{tmp_path}/{name}.py:Net")
    found = predict(f"{tmp_path}/a.py:Net", tmp_path / "data" / "dev.jsonl", study.settings.dataset)
    assert found.prediction.tolist() == [question.candidates[0] for question in study.data.dev]
    with pytest.raises(RclibError, match=r"a\.py:Net or .*b\.py:Net"):
        compare(study, "Net")


def test_two_data_sets_of_one_base_name_share_nothing(tmp_path):
    first, second = (Study(write_project(tmp_path / name)) for name in "ab")
    first.run("classifier")
    assert second.find("classifier") is None and second.folder != first.folder
    with pytest.raises(RclibError, match="no finished run"):
        predict("classifier", tmp_path / "b" / "data", second.settings.dataset)
    second.run("word_distance")
    assert [set(study.results().system) for study in (first, second)] == [
        {"classifier_no_parse"},
        {"word_distance"},
    ]


def test_a_stored_run_is_found_by_its_arguments_and_takes_no_other_change(tmp_path):
    study = small()
    three, five = study.run(Sized, kernel_size=3), study.run(Sized)
    assert compare(study, "Sized", kernel_size=3).index[0] == three.title
    assert compare(study, Sized, kernel_size=5).index[0] == five.title
    for changes, message in (({"trees": 9}, "no effect"), ({"epochs": 9}, "another `epochs`")):
        with pytest.raises(RclibError, match=message):
            compare(study, five, **changes)


@pytest.mark.parametrize(
    ("dataset", "units"),
    [
        ("cnn", 128),
        ("cnn_full", 128),
        ("cnn_quick", 128),
        ("dailymail", 256),
        ("dailymail_full", 256),
    ],
)
def test_the_papers_recipe_is_the_papers_on_every_full_data_set(dataset, units):
    bilinear, tanh = (
        Study(dataset).spec("stanford_reader", name) for name in ("papers_recipe", "papers_tanh")
    )
    allowed = {"group_by_passage", "patience_epochs", "eval_every"}
    changed = {name: value for name, value in bilinear.choices.items() if name not in allowed}
    assert {"hidden_size": 128} | changed == {"hidden_size": units, "embedding_init": "uniform"}
    assert tanh.choices == bilinear.choices | {"attention": "tanh", "tanh_init": "xavier"}
    assert len(bilinear.seeds) == 5


def test_a_variants_run_has_its_title_with_only_the_callers_changes(tmp_path):
    dataset = write_project(tmp_path)
    study = Study(dataset)
    run = study.run("stanford_reader", "dot_attention", hidden_size=12)
    title = "Stanford reader, dot attention (hidden_size=12)"
    assert study.spec("stanford_reader", "dot_attention", hidden_size=12).title == title
    assert run.title == title
    assert Study(dataset).find(title).id == run.id


def test_a_trial_never_stands_in_for_the_run_that_is_named(tmp_path):
    dataset = write_project(tmp_path)
    study = Study(dataset)
    trial = study.run("stanford_reader", train_fraction=0.5, hidden_size=12)
    assert trial.title == "Stanford reader (hidden_size=12, train_fraction=0.5)"
    assert study.find("stanford_reader") is None
    with pytest.raises(RclibError, match=rf"(?s)has not been run.*{trial.id}"):
        compare(dataset, "stanford_reader")
    with pytest.raises(RclibError, match=rf"(?s)no finished run.*{trial.id}"):
        predict("stanford_reader", tmp_path / "data", dataset)
    for name in (trial.id, trial.title, trial.folder):
        assert compare(dataset, name).index[0] == trial.title
    assert compare(dataset, "stanford_reader", hidden_size=12, train_fraction=0.5).shape[0] == 1

    recipes = study.run("stanford_reader")
    Study(dataset, hidden_size=5).run("stanford_reader")
    assert Study(dataset).find("stanford_reader") == recipes
    assert set(pd.read_csv(study.folder / "results.csv").run) == {recipes.id}


def test_a_run_on_other_vectors_never_stands_in_whatever_their_file_is_called(tmp_path):
    for folder, text in (("a", "the 1 2\n"), ("b", "the 3 4\n")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "v.txt").write_text(text)
    (tmp_path / "mine.yaml").write_text(
        "extends: demo\ndemo_passages: 20\nepochs: 1\nembeddings: a/v.txt\nembedding_dim: 2\n"
    )
    dataset = tmp_path / "mine.yaml"
    other = Study(dataset, embeddings=tmp_path / "b" / "v.txt").run("stanford_reader")
    assert Study(dataset).find("stanford_reader") is None
    first = Study(dataset).run("stanford_reader")
    (tmp_path / "a" / "v.txt").write_text("the 5 6\n")
    assert Study(dataset).find("stanford_reader") is None
    assert Study(dataset).results().label[0] == "Stanford reader (other input files)"
    (tmp_path / "a" / "v.txt").unlink()  # a trained reader does without
    assert Study(dataset).find("stanford_reader") == first != other


def test_a_run_on_other_questions_never_stands_in_unless_none_are_at_hand(tmp_path):
    dataset = write_project(tmp_path)
    (tmp_path / "only.yaml").write_text("data_path: test.jsonl\ntrained_on: mine.yaml\n")
    (tmp_path / "data" / "test.jsonl").rename(tmp_path / "test.jsonl")
    run = Study(dataset).run("classifier")
    train = tmp_path / "data" / "train.jsonl"
    train.write_text("".join(train.read_text().splitlines(True)[4:]))
    with pytest.raises(RclibError, match=rf"(?s){run.id}.*on other questions"):
        compare(tmp_path / "only.yaml", "classifier")
    (tmp_path / "data").rename(tmp_path / "gone")
    assert Study(tmp_path / "only.yaml").run("classifier").source_run == run


def test_a_project_that_is_moved_keeps_its_runs(tmp_path):
    write_project(tmp_path / "here").with_name("net.py").write_text(NET.replace("PLACE", "1"))
    made = Study(tmp_path / "here" / "mine.yaml").run(f"{tmp_path}/here/net.py:Net")
    (tmp_path / "here").rename(tmp_path / "there")
    study = Study(tmp_path / "there" / "mine.yaml")
    found = study.find(f"{tmp_path}/there/net.py:Net")
    assert found == made
    assert set(found.choices(study.data.train)) == {1}


def test_an_object_as_an_argument_is_given_again_or_asked_for(tmp_path):
    study = small()
    run = study.run(Sized, kernel_size=torch.nn.ReLU)
    found = study.find(study.spec(Sized, kernel_size=torch.nn.ReLU))
    assert found == run
    assert found.system.reader.kernel_size is torch.nn.ReLU
    with pytest.raises(RclibError, match="needs the objects"):
        predict(run.folder, write_project(tmp_path).with_name("data"))


def test_a_run_from_before_a_parameter_existed_had_its_default(tmp_path):
    file = tmp_path / "mine.yaml"
    recipe = "extends: demo\ndemo_passages: 20\nepochs: 1\n"
    file.write_text(recipe)
    run = Study(file).run("stanford_reader")
    older = read_json(run.folder / "run.json")
    del older["settings"]["cooldown"]
    write_json(run.folder / "run.json", older)
    assert Study(file).find("stanford_reader") == run
    file.write_text(recipe + "cooldown: 0.5\n")
    assert Study(file).find("stanford_reader") is None
    assert Study(file).find(run.id).title == "Stanford reader (cooldown=0.0)"


@pytest.mark.parametrize("unset", [None, "None", "none", "null"])
def test_a_recipes_value_can_be_unset(unset):
    assert Study("cnn_full").spec("attention_sum").settings.halve_after == 1
    assert Study("cnn_full", halve_after=unset).spec("attention_sum").settings.halve_after is None
    assert Study("cnn_full", curriculum=unset).spec("stanford_reader").settings.curriculum == ()


def test_a_change_for_one_system_is_as_in_the_file():
    study = Study("cnn_full", **{"classifier.train_fraction": "0.2", "control.epochs": 3})
    assert study.spec("classifier").title == "Classifier (train_fraction=0.2)"
    assert study.spec("stanford_reader").differences == {}
    assert study.spec("stanford_reader", "lstm").settings.epochs == 3
    with pytest.raises(RclibError, match="Did you mean 'classifier'"):
        Study("cnn_full", **{"clasifier.trees": 3})


@pytest.mark.parametrize(
    "change", [{"vocabulary_size": 50}, {"embeddings": "glove"}, {"copy_init": False}]
)
def test_what_init_from_has_settled_cannot_be_changed(change):
    study = small()
    first = study.run("stanford_reader")
    with pytest.raises(RclibError, match="cannot be changed"):
        study.run("stanford_reader", init_from=first.folder, **change)


def test_a_variant_does_not_take_the_name_of_a_users_run():
    def plain(question):
        return question.candidates[0]

    study = small()
    study.run("classifier", "plain")
    run = study.run(plain)
    assert study.find("plain") == run
    assert compare(study, "plain").index[0] == "plain"


def test_a_seed_that_is_named_is_that_seed_alone():
    study = small()
    runs = [study.run("stanford_reader", seed=seed) for seed in (0, 1, 7)]
    specs = [study.spec("stanford_reader", seed=seed) for seed in (0, 1)]
    assert compare(study, *specs).equals(compare(study, *runs[:2]))
    assert compare(study, "stanford_reader").runs.item() == "3"


def test_a_trial_on_other_data_does_not_stand_in_when_the_data_is_gone(tmp_path):
    dataset = write_project(tmp_path)
    recipes = Study(dataset).run("classifier")
    (tmp_path / "data").rename(tmp_path / "moved")
    (tmp_path / "moved" / "dev.jsonl").unlink()
    Study(dataset, data_path=tmp_path / "moved").run("classifier")
    assert Study(dataset).find_trained("classifier") == recipes
