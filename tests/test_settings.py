import pytest

from rclib import RclibError, Settings, Study, load_settings, notebook_settings
from rclib.config.settings import PARAMETERS
from rclib.util import machine

ROOT = machine.PACKAGE.parent


@pytest.mark.parametrize(
    "file", sorted((ROOT / "params").glob("*.yaml")), ids=lambda file: file.stem
)
def test_every_shipped_data_set_is_valid(file):
    assert Study(file.stem).settings.name == file.stem


def test_the_official_data_sets_have_the_papers_recipe():
    cnn, mail = load_settings("cnn"), load_settings("dailymail")
    assert (cnn.hidden_size, mail.hidden_size) == (128, 256)
    for s in (cnn, mail):
        assert (s.optimizer, s.learning_rate, s.batch_size, s.dropout, s.clip_norm) == (
            "sgd",
            0.1,
            32,
            0.2,
            10,
        )
        assert (s.epochs, s.embedding_dim, s.vocabulary_size, s.parser) == (
            30,
            100,
            50_000,
            "stanza",
        )
        assert not s.group_by_passage and not s.attention_loss and not s.train_missing


def test_values_are_read_as_people_type_them():
    s = load_settings(
        "demo",
        relabel="false",
        learning_rate="1e-3",
        epochs="2",
        features="position, frequency",
        seed=None,
    )
    assert (s.relabel, s.learning_rate, s.epochs, s.features, s.seed) == (
        False,
        0.001,
        2,
        ("frequency", "position"),
        0,
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"epocs": 2}, "Did you mean 'epochs'"),
        ({"epochs": "two"}, "'epochs' cannot be 'two'"),
        ({"epochs": True}, "should be a number"),
        ({"epochs": 0}, "'epochs' cannot be 0"),
        ({"relabel": "maybe"}, "'relabel' cannot be 'maybe'"),
        ({"parser": "spacey"}, "'stanza', 'spacy'"),
        ({"device": "gpu"}, "auto, cpu, cuda"),
        ({"features": "frequncy"}, "Did you mean 'frequency'"),
        ({"dataset": "daily_mail"}, "Did you mean 'dailymail'"),
        ({"variant": "tanh_atention"}, "Did you mean 'tanh_attention'"),
    ],
)
def test_a_mistake_is_named_with_a_suggestion(changes, message):
    with pytest.raises(RclibError, match=message):
        Study(**changes)


def test_a_change_beats_a_recipe_which_beats_the_file(tmp_path):
    (tmp_path / "mine.yaml").write_bytes(
        "\ufeffextends: cnn\r\nepochs: 5\r\ndeep_lstm.epochs: 1\r\n".encode()
    )
    assert Study(tmp_path / "mine.yaml").spec("stanford_reader").settings.epochs == 5
    assert Study(tmp_path / "mine.yaml").spec("deep_lstm").settings.epochs == 1
    assert Study(tmp_path / "mine.yaml", epochs=2).spec("deep_lstm").settings.epochs == 2


def test_a_mistake_in_a_file_names_the_file(tmp_path):
    (tmp_path / "mine.yaml").write_text("hiden_size: 5\n")
    with pytest.raises(RclibError, match=r"mine\.yaml: .*'hidden_size'"):
        load_settings(tmp_path / "mine.yaml")


def test_a_notebook_sees_its_own_cell_and_papermills_and_no_other_variable():
    cells = [
        "# Parameters: old\nepocs = 1",
        "# Parameters: own\ndataset = 'demo'\nseed = None",
        "# Parameters\nepochs = 2\n",
    ]
    values = {
        "dataset": "dailymail",
        "seed": None,
        "epochs": 2,
        "epocs": 1,
        "dropout": "a later variable",
    }
    settings = notebook_settings({"In": cells, **values})
    assert (settings.hidden_size, settings.changes) == (256, {"epochs": 2})
    with pytest.raises(RclibError, match="Did you mean 'epochs'"):
        notebook_settings({"In": [cells[1], "# Parameters\nepocs = 1\n"], **values})


def test_the_manual_lists_every_parameter_with_its_default():
    rows = [
        line.split("|")
        for line in (ROOT / "docs" / "parameters.md").read_text().splitlines()
        if line.startswith("| `")
    ]
    listed = {
        row[1].strip(" `"): row[2].strip() for row in rows if not row[1].strip(" `").isupper()
    }
    assert set(listed) == set(PARAMETERS)
    for name in set(PARAMETERS) - {"features"}:
        assert getattr(Settings().but(**{name: listed[name] or None}), name) == getattr(
            Settings(), name
        )


def test_a_block_under_a_systems_name_is_its_dotted_lines(tmp_path):
    (tmp_path / "a.yaml").write_text("deep_lstm.epochs: 3\ndeep_lstm.cooldown: 0.5\n")
    (tmp_path / "b.yaml").write_text("deep_lstm:\n  epochs: 3\n  cooldown: 0.5\n")
    first, second = (load_settings(tmp_path / name) for name in ("a.yaml", "b.yaml"))
    assert first.file_lines == second.file_lines != {}


def test_none_takes_the_files_value_in_a_notebooks_cell_and_unsets_it_from_papermill():
    own = "# Parameters: own\ndataset = 'cnn_full'\nhalve_after = None"
    values = {"dataset": "cnn_full", "halve_after": None}
    assert notebook_settings({"In": [own], **values}).halve_after == 1
    injected = "# Parameters\nhalve_after = None\n"
    assert notebook_settings({"In": [own, injected], **values}).halve_after is None
