import json
import shutil
import subprocess
import sys
from dataclasses import replace
from hashlib import md5
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
import torch

from rclib import RclibError, Settings, Study
from rclib.ingest.prepare import corpus_of
from rclib.lab.systems.linear import log_loss
from rclib.lab.systems.pretrained import masked_lm, readout, tuning
from rclib.lab.systems.pretrained.hub import PINNED, NoModel, locate_model
from rclib.lab.systems.pretrained.masked_lm import MaskedLM
from rclib.lab.systems.pretrained.network import Model
from rclib.util import machine
from rclib.util.storage import Damaged
from tests.made import random_questions, who_won
from tests.tiny_model import make_tiny_model


def system(model, **changes):
    return MaskedLM(Settings(language_model=model, device="cpu", **changes))


def test_names_and_marker_numbers_are_not_seen(tiny_model):
    questions, lm = random_questions(0, passages=3), system(tiny_model)
    other = list(map(renumbered, questions))
    np.testing.assert_array_equal(lm.scores(corpus_of(other)), lm.scores(corpus_of(questions)))
    assert not np.allclose(
        MaskedLM(lm.settings, real_names=True).scores(corpus_of(other)), lm.scores(corpus_of(other))
    )


def renumbered(q):
    passage, question, answer = (
        text.replace("@entity", "@entity7") for text in (q.passage, q.question, q.answer)
    )
    return replace(
        q, passage=passage, question=question, answer=answer, names={answer: "Zed Quill"}
    )


def test_a_stopped_reading_resumes(tiny_model, monkeypatch):
    corpus, read, counts = corpus_of(random_questions(0, passages=4)), Model.read_all, []
    system(tiny_model).scores(corpus.take(slice(2, None)))
    monkeypatch.setattr(
        Model,
        "read_all",
        lambda self, questions: counts.append(len(questions)) or read(self, questions),
    )
    assert len(system(tiny_model).scores(corpus)) == corpus.offsets[-1] and counts == [2]


def test_a_sample_scores_as_it_does_in_the_whole(tiny_model):
    corpus = corpus_of(random_questions(0, passages=20))
    picked = np.random.default_rng(0).permutation(len(corpus))[: masked_lm.CHUNK + 3]
    of_sample = system(tiny_model).scores(corpus.take(picked))
    readings = list(machine.cache_dir().glob("readings/*/*.npz"))
    assert len(readings) <= len(picked) < len(corpus)

    shutil.rmtree(machine.cache_dir() / "readings")
    by_question = np.split(system(tiny_model).scores(corpus), corpus.offsets[1:-1])
    expected = np.concatenate([by_question[i] for i in picked])
    np.testing.assert_allclose(of_sample, expected, rtol=1e-9)


def test_readings_are_made_again_when_the_code_that_makes_them_changes(
    tiny_model, tmp_path, monkeypatch
):
    copies = [Path(shutil.copy(file, tmp_path)) for file in masked_lm.SOURCES]
    monkeypatch.setattr(masked_lm, "SOURCES", copies)
    for edit, caches in (("", 1), ("# a comment", 1), ("SQUEEZE = 0.5", 2)):
        copies[-1].write_text(f"{copies[-1].read_text()}{edit}\n")
        system(tiny_model).scores(who_won(0, 1))
        assert len(list(machine.cache_dir().glob("readings/*"))) == caches


def test_a_damaged_reading_is_made_again(tiny_model):
    corpus = who_won(0, 1)
    scores = system(tiny_model).scores(corpus)
    (file,) = machine.cache_dir().glob("readings/*/*.npz")
    whole = file.read_bytes()
    for damaged in (whole[: len(whole) // 2], whole[:400] + bytes(200) + whole[600:]):
        file.write_bytes(damaged)
        np.testing.assert_array_equal(system(tiny_model).scores(corpus), scores)
        assert file.read_bytes() != damaged


def test_weights_in_the_older_format_read_the_same(tiny_model, tmp_path):
    old = shutil.copytree(
        tiny_model, tmp_path / "old", ignore=shutil.ignore_patterns("*.safetensors")
    )
    torch.save(
        Model(tiny_model, torch.device("cpu")).network.state_dict(), old / "pytorch_model.bin"
    )
    np.testing.assert_allclose(
        system(old).scores(who_won(0, 2)), system(tiny_model).scores(who_won(0, 2)), atol=1e-3
    )


def test_the_default_models_revision_is_pinned_and_recorded(tiny_model, tmp_path, monkeypatch):
    name, other = Settings().language_model, "b" * 40
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / f"models--{name.replace('/', '--')}"
    for revision in (PINNED[name], other):
        shutil.copytree(tiny_model, repository / "snapshots" / revision)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(other)
    pinned, moved = system(name), system(name, lm_revision="main")
    assert (pinned.recorded, moved.recorded) == (
        {"lm_revision": PINNED[name]},
        {"lm_revision": other},
    )
    assert pinned.identity == moved.identity == system(tiny_model).identity
    with pytest.raises(NoModel, match="at revision v2"):
        system(name, lm_revision="v2")


def test_the_readout_finds_the_head_that_points():
    def evidence(corpus, rng):
        for answer in corpus.answers:
            noise = {
                name: rng.random((3, width))
                for name, width in {"logit": 1, "to": 8, "back": 8, "alike": 3}.items()
            }
            noise["to"][:, 2] = 0.001 + (np.arange(3) == answer)
            yield {"candidate": np.arange(3), **noise}

    train, dev, rng = who_won(0, 200), who_won(1, 100), np.random.default_rng(0)
    rows, dev_rows = (
        readout.features(corpus, list(evidence(corpus, rng)), 1) for corpus in (train, dev)
    )
    weights, _ = readout.fit(train, rows, dev, dev_rows)
    assert (
        dev.accuracy(readout.logits(dev_rows, weights))
        == 100
        > 2 * dev.accuracy(readout.logits(dev_rows, None))
    )


def test_fine_tuning_changes_the_top_layer_resumes_and_is_saved(tiny_model, tmp_path, monkeypatch):
    train, dev = who_won(0, 64), who_won(1, 8)
    whole, stopped, loaded = (
        system(tiny_model, lm_tune_layers=1, checkpoint_seconds=0) for _ in range(3)
    )
    whole.fit(train, dev, tmp_path / "whole")
    before = Model(tiny_model, torch.device("cpu")).network.state_dict()
    assert all(".layer.1." in name for name in whole.tuned)
    assert any(not torch.equal(values, before[name]) for name, values in whole.tuned.items())

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        save = tuning.save_tensors
        patch.setattr(tuning, "save_tensors", lambda *arguments: save(*arguments) or 1 / 0)
        stopped.fit(train, dev, tmp_path / "stopped")
    stopped.fit(train, dev, tmp_path / "stopped")
    stopped.save(tmp_path / "stopped")
    loaded.load(tmp_path / "stopped")
    assert all(torch.equal(values, loaded.tuned[name]) for name, values in whole.tuned.items())
    np.testing.assert_array_equal(loaded.scores(dev), whole.scores(dev))
    assert not np.allclose(next(loaded.features(dev)), next(system(tiny_model).features(dev)))

    for file in (tmp_path / "stopped").glob("*.pt"):
        file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(Damaged, match=r"tuned\.pt is damaged"):
        loaded.load(tmp_path / "stopped")
    stopped.fit(train, dev, tmp_path / "stopped")  # from the start, as its checkpoint is damaged
    assert all(torch.equal(values, stopped.tuned[name]) for name, values in whole.tuned.items())


def test_a_run_goes_with_the_models_weights_not_its_place(tiny_model, tmp_path):
    def run(model):
        return Study("demo", demo_passages=20, lm_questions=8, language_model=model).run(
            "masked_lm"
        )

    first = run(copy := shutil.copytree(tiny_model, tmp_path / "copy"))
    assert (
        Study(
            "demo", demo_passages=20, lm_questions=8, language_model=copy, train_fraction=0.1
        ).run("masked_lm")
        != first
    )
    assert run(tiny_model) == first != run(make_tiny_model(copy, seed=1))
    with pytest.raises(RclibError, match="fitted to other weights"):
        _ = first.system


def test_a_model_that_cannot_be_had_is_named(tiny_model, tmp_path):
    with pytest.raises(NoModel, match="RCLIB_OFFLINE"):
        locate_model("nobody/nothing")
    with pytest.raises(RclibError, match="neither a folder nor a name"):
        locate_model("./no/such/folder")
    with pytest.raises(RclibError, match="is not a model"):
        locate_model(str(tmp_path))
    (shutil.copytree(tiny_model, tmp_path / "cut") / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(RclibError, match="cannot be loaded"):
        system(tmp_path / "cut").scores(who_won(0, 1))


@pytest.mark.slow
@pytest.mark.realdata
def test_a_pretrained_model_answers_real_questions_in_8_bits_as_in_32(real_data):
    try:
        model = locate_model("distilbert/distilroberta-base")
    except NoModel as reason:
        pytest.skip(str(reason))
    study = Study("cnn", data_path=real_data / "sample" / "cnn")
    dev, baseline = study.data.dev, study.run("exclusive_frequency")
    quick, plain = (system(model, lm_int8=int8, lm_words=120).scores(dev) for int8 in (True, False))
    assert np.mean(dev.best(quick) == dev.best(plain)) > 0.9
    assert (
        dev.accuracy(quick) > baseline.accuracy(dev) + 15
        and log_loss(dev, quick) < log_loss(dev, plain) + 0.05
    )


def test_a_model_is_downloaded_once_and_a_missing_one_is_named(tiny_model, tmp_path):
    commit, asked = "a" * 40, []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            path, files = self.path.partition("?")[0], sorted(tiny_model.iterdir())
            asked.append(path)
            if "/tree/" in path:
                body = json.dumps(
                    [
                        {"type": "file", "path": f.name, "size": f.stat().st_size, "oid": "0"}
                        for f in files
                    ]
                )
            elif path.startswith("/api/"):
                body = json.dumps(
                    {"id": "a/b", "sha": commit, "siblings": [{"rfilename": f.name} for f in files]}
                )
            body = (
                (tiny_model / path.rpartition("/")[2]).read_bytes()
                if "/resolve/" in path
                else body.encode()
            )
            self.send_response(200 if "/a/b" in path else 404)
            for header in {
                "X-Repo-Commit": commit,
                "ETag": md5(body).hexdigest(),
                "Content-Length": len(body),
            }.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

    def locate(name):
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_DISABLE_XET": "1",
        }
        code = (
            "from rclib.lab.systems.pretrained.hub import locate_model\n"
            f"print(locate_model({name!r}), end='')"
        )
        return subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        Thread(target=hub.serve_forever, daemon=True).start()
        first, missing = locate("a/b"), locate("a/other")
        asked.clear()
        assert locate("a/b").stdout == first.stdout and not asked
        hub.shutdown()
    assert (Path(first.stdout) / "model.safetensors").read_bytes() == (
        tiny_model / "model.safetensors"
    ).read_bytes()
    assert "NoModel: The model a/other could not be downloaded" in missing.stderr
