import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from rclib.lab.launch import pool
from rclib.lab.launch.grids import read_grid
from rclib.lab.launch.sweeps import sweep
from rclib.lab.runs.study import Study
from rclib.lab.systems.table import PAPER
from rclib.lab.systems.variants import QUICK_VARIANTS, variants_of
from rclib.util import machine
from rclib.util.errors import RclibError
from rclib.util.storage import remove
from tests.launch.test_notebook_runner import (  # noqa: F401
    is_running,
    project,
    wait_until,
    write_notebook,
)

SHIPPED = Path(__file__).parents[2] / "params" / "sweeps"
# Seed 1 fails, and seed 2 waits for a file called `go`.
STEPS = """
import os, pathlib, time
with open(f"starts-{seed}", "a") as file:
    print(os.getpid(), file=file)
assert seed != 1, "a bad seed"
while seed == 2 and not pathlib.Path("go").exists():
    time.sleep(0.1)
"""


@pytest.fixture(autouse=True)
def notebooks(project):  # noqa: F811
    for name in ("01_steps", "02_classifier", "03_reader"):
        write_notebook(project, name, STEPS)


def write_grid(*runs, **keys):
    file = Path("params/grid.yaml").resolve()
    file.write_text(
        yaml.safe_dump({"dataset": "demo", "runs": list(runs), **keys}, sort_keys=False)
    )
    return file


def steps(*seeds):
    return {"notebook": "01", "seed": list(seeds), "demo_passages": 20}


def starts(seed):
    file = Path(f"starts-{seed}")
    return [int(pid) for pid in file.read_text().split()] if file.exists() else []


def start_sweep(grid, *options):
    script = "import signal; signal.signal(2, signal.default_int_handler); "
    script += "from rclib.cli import main; main()"
    return subprocess.Popen(
        [sys.executable, "-c", script, "sweep", grid, *options], stdout=subprocess.PIPE, text=True
    )


def settings_in(*runs, **changes):
    return [task.settings for task in read_grid(write_grid(*runs), changes)[0]]


def test_lists_are_crossed_and_repeats_dropped():
    block = {"notebook": 3, "variant": [None, "lstm"], "seed": [0, 1]}
    assert [(s.variant, s.seed) for s in settings_in(block, block)] == [
        (None, 0),
        (None, 1),
        ("lstm", 0),
        ("lstm", 1),
    ]
    assert [(s.seed, s.epochs) for s in settings_in(block, seed="7", epochs="2")] == [
        (7, 2),
        (7, 2),
    ]


def test_one_value_of_features_is_a_list():
    one, two = ["frequency", "position"], [["frequency"], ["position"]]
    assert [s.features for s in settings_in({"notebook": 2, "features": one})] == [
        ("frequency", "position")
    ]
    assert [s.features for s in settings_in({"notebook": 2, "features": two})] == [
        ("frequency",),
        ("position",),
    ]


def test_paths_start_at_the_grid():
    found = settings_in({"notebook": 3, "embeddings": ["random", "vectors.txt"]})
    assert [s.embeddings for s in found] == ["random", str(Path("params/vectors.txt").resolve())]


@pytest.mark.parametrize(
    ("block", "keys", "message"),
    [
        ({"notebook": 3, "sed": 1}, {}, "Did you mean 'seed'"),
        ({"notebook": 3, "epochs": [1, 0]}, {}, "'epochs' cannot be 0"),
        ({"notebook": 3, "seed": []}, {}, "empty list"),
        ({"notebook": 3, "system": "deep_lstm", "variant": "lstm"}, {}, "not of deep_lstm"),
        ({"notebook": 3, "system": "classifier"}, {}, "Notebook 02 runs"),
        ({"notebook": 2, "variant": "lstm"}, {}, "variant of classifier"),
        ({"notebook": 3, "trees": [1, 2]}, {}, "`trees` would have no effect"),
        ({"notebook": 3}, {"slurm": [1]}, "`slurm`: .* dictionary"),
        ({"notebook": 9}, {}, "Unknown notebook"),
        ({"seed": 0}, {}, "needs a `notebook`"),
        ("03", {}, "`runs.1`: Input should be a valid dictionary"),
        ({"notebook": 3}, {"slrum": {}}, "`slrum`: Extra"),
        ({"notebook": 3}, {"slurm": {"gpu": 1}}, "`slurm.gpu`: Extra"),
        ({"notebook": 3}, {"slurm": {"minutes": "long"}}, "`slurm.minutes`: .* integer"),
    ],
)
def test_a_fault_anywhere_starts_nothing(block, keys, message):
    with pytest.raises(RclibError, match=message):
        sweep(write_grid(steps(0), block, **keys))
    assert not machine.outputs_dir().exists()


def test_the_grid_of_cnn_full_has_three_seeds_of_each_step_of_the_walks():
    variants = [task.settings.variant for task in read_grid(SHIPPED / "cnn_full.yaml", {})[0]]
    assert {variants.count(name) for name in QUICK_VARIANTS} == {3}


@pytest.mark.parametrize(("name", "memnets"), [("cnn", 11), ("dailymail", 11), ("cnn_rebuilt", 3)])
def test_the_shipped_grids_cover_the_paper(name, memnets):
    tasks = read_grid(SHIPPED / f"{name}.yaml", {})[0]
    made = [
        (spec.system, task.settings.variant)
        for task in tasks
        for spec in task.specs(Study(task.settings))
    ]
    assert {system for system, variant in made if variant is None} == {
        *PAPER,
        "attention_sum",
        "gated_attention",
        "match_reader",
    }
    specs = {spec.title for task in tasks for spec in task.specs(Study(task.settings))}
    assert {
        Study(name).spec(system, variant).title
        for system in PAPER
        for variant in variants_of(system).keys() - QUICK_VARIANTS.keys()
    } <= specs
    assert (
        made.count(("stanford_reader", None))
        == made.count(("stanford_reader", "original_ids"))
        == 5
    )
    assert made.count(("window_memnet_selfsup", None)) == memnets


def test_a_dry_run_only_lists(capsys):
    assert sweep(SHIPPED / "demo.yaml", dry_run=True)
    assert capsys.readouterr().out.endswith("\n3 to run\n")
    assert not machine.outputs_dir().exists()


def test_each_place_has_its_own_gpu_and_share_of_the_cores(monkeypatch):
    tasks = read_grid(write_grid(steps(*range(9))), {})[0]
    monkeypatch.setattr(machine, "cores", lambda: 8)
    monkeypatch.setattr(pool, "gpus", lambda: ["card"] * 4)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,3")
    places = [
        (slot["CUDA_VISIBLE_DEVICES"], slot["OMP_NUM_THREADS"]) for slot in pool.slots(tasks, None)
    ]
    assert places == [("1", "4"), ("3", "4")]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert pool.slots(tasks, 3) == [pool.threads(2)] * 3


def test_one_failure_does_not_stop_the_rest(capsys):
    assert not sweep(write_grid(steps(1, 0)), jobs=2)
    failed, finished = capsys.readouterr().out.splitlines()[:2]
    assert (failed.split()[0], finished.split()[0]) == ("failed", "finished")
    assert "a bad seed" in Path(failed[failed.index("/") :]).read_text()


def test_finished_follows_the_runs_on_disk(capsys):
    tiny = {"demo_passages": 20, "epochs": 1}
    runs = [Study("demo", seed=seed, **tiny).run("stanford_reader") for seed in (0, 3)]
    grid = write_grid({"notebook": 3, "seed": [0, 3]})
    assert sweep(grid, changes=tiny)
    assert capsys.readouterr().out.endswith("\n2 already done\n")
    remove(runs[1].folder)
    sweep(grid, changes=tiny)
    assert (len(starts(0)), len(starts(3))) == (0, 1)


def test_a_grid_sets_an_argument_of_the_users_own_code():
    Path("params/mine.py").write_text(
        "def nth(question, n=0):\n    return question.candidates[n]\n"
    )
    block = {"notebook": 3, "system": "mine.py:nth", "n": [0, -1]}
    tasks = read_grid(write_grid(block), {})[0]
    assert [task.specs(Study(task.settings))[0].title for task in tasks] == ["nth", "nth (n=-1)"]
    assert len({task.out for task in tasks}) == 2
    with pytest.raises(RclibError, match="Unknown parameter 'nn'"):
        read_grid(write_grid(block | {"nn": 1}), {})


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_a_stopped_sweep_leaves_nothing_running(number):
    with start_sweep(write_grid(steps(2, 0)), "--jobs", "1") as process:
        try:
            wait_until(lambda: starts(2))
            os.kill(process.pid, number)
            table = process.communicate(timeout=30)[0]
        finally:
            process.kill()
    wait_until(lambda: not is_running(starts(2)[0]), 10)
    assert not starts(0)
    assert number == signal.SIGKILL or table.endswith("1 interrupted, 1 to run\n")
