from typer.testing import CliRunner

from rclib import Study, machine
from rclib.cli import app
from rclib.lab.launch.forecast import forecast


def test_a_dry_run_says_what_it_would_fetch_and_train_and_does_neither():
    done = CliRunner().invoke(app, ["run", "cnn_full", "--dry-run"])
    assert done.exit_code == 0, done.output
    assert "cnn_stories" in done.output and "glove" in done.output.lower()
    assert "train stanford_reader for 4 epochs, about" in done.output and "In all about" in done.output
    assert not list(machine.outputs_dir().glob("*/runs/*")) and not list(machine.data_dir().glob("*"))


def test_what_is_done_is_not_forecast():
    study = Study("demo", demo_passages=20, epochs=1, hidden_size=4, train_missing=False)
    assert "train stanford_reader for 1 epoch" in str(forecast(study, ["03"]))
    study.run("stanford_reader")
    assert "To train: nothing." in str(forecast(study, ["03"])) and not forecast(study, ["03"]).is_long
