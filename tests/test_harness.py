import json
import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from rclib import RclibError, Study
from rclib.lab.harness import write_task
from rclib.lab.runs.scoring import score
from tests.tiny_generative import make_generative


@pytest.fixture
def study():
    return Study("demo", demo_passages=20, parser="none")


def documents(file):
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]


def test_a_task_is_replaced_only_by_force(study, tmp_path):
    files = write_task(study.data.splits, tmp_path / "task", force=False)
    assert not any("train" in file.name for file in files)
    for document, question in zip(documents(files[2]), study.data.dev, strict=True):
        (right,) = document["right_choices"]
        assert document["choices"][right] == f"{question.answer}\n"

    files[1].write_text("edited")
    with pytest.raises(RclibError, match="--force"):
        write_task(study.data.splits, tmp_path / "task", force=False)
    assert files[1].read_text() == "edited"
    assert write_task(study.data.splits, tmp_path / "task", force=True) == files
    assert files[1].read_text().startswith("task: rclib_dev")


def test_samples_of_any_length_and_of_generated_text(study, tmp_path):
    write_task(study.data.splits, tmp_path, force=False)
    samples = []
    for document in documents(tmp_path / "rclib_dev.jsonl"):
        right = document["choices"][document["right_choices"][0]]
        samples.append({"doc": document, "filtered_resps": [f"<think>@entity0</think>{right}"]})
    samples[0]["arguments"] = "x" * 2_000_000
    log = tmp_path / "log.jsonl"
    log.write_text("".join(json.dumps(sample) + "\n" for sample in samples))
    run, notes = score(study, log, "mine")
    assert notes == [] and run.accuracy(study.data.dev) == 100

    log.write_text(log.read_text()[:-10])
    with pytest.raises(RclibError, match=f"line {len(samples)}: this is not a whole sample"):
        score(study, log, "mine")


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("lm_eval"), reason="needs the extra `harness`")
def test_lm_eval_runs_the_task_and_rclib_scores_it_alike(study, tmp_path):
    from rclib.lab.systems.generative.local import load_local_model

    write_task(study.data.splits, tmp_path / "written", force=False)
    task = (tmp_path / "written").rename(tmp_path / "moved")
    first = documents(task / "rclib_test.jsonl")[0]
    model = tmp_path / "model"
    make_generative(model, first["prompt"], max_position_embeddings=8192)
    (tmp_path / "elsewhere").mkdir()
    command = [sys.executable, "-m", "lm_eval", "--model", "hf", "--device", "cpu"]
    command += ["--model_args", f"pretrained={model}", "--include_path", task]
    command += ["--tasks", "rclib_dev,rclib_test", "--log_samples", "--output_path", "logs"]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    subprocess.run(command, cwd=tmp_path / "elsewhere", env=offline, check=True)

    logs = tmp_path / "elsewhere" / "logs"
    run, notes = score(study, logs, "harness")
    assert notes == []
    results = json.loads(next(logs.rglob("results_*.json")).read_text())["results"]
    for split, corpus in study.data.scored.items():
        assert run.accuracy(corpus) == pytest.approx(100 * results[f"rclib_{split}"]["acc,none"])

    endings = {choice: f" {choice}" for choice in first["choices"]}
    own = load_local_model(str(model)).log_probabilities(first["prompt"], endings)
    shares = np.exp(list(own.values()))
    stored = run.scores(study.data.splits["test"])[: len(shares)]
    np.testing.assert_allclose(stored, shares / shares.sum(), rtol=1e-3)
