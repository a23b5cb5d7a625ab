"""Notebook 11, cell by cell, with a tiny encoder whose weights are random."""

import json
import random
from dataclasses import replace

import matplotlib.pyplot as plt
import nbformat
import pytest
import torch

from rclib import Study
from rclib.lab.overlap import overlaps
from rclib.lab.systems.pretrained.sentences import choose_sentences
from rclib.notebook import NoModel, excerpt, spell_out
from rclib.util import machine

NOTEBOOK = machine.PACKAGE.parent / "notebooks" / "11_fine_tune.ipynb"
EVENTS = ["won the cup", "lost the final", "left the city"]


def run_notebook(**parameters):
    """The notebook's variables, after a run with parameters given as papermill gives them."""
    cells = nbformat.read(NOTEBOOK, as_version=4).cells
    sources = [cell.source for cell in cells if cell.cell_type == "code"]
    lines = [f"{name} = {value!r}" for name, value in parameters.items()]
    sources.insert(1, "\n".join(["# Parameters", *lines]))
    variables = {"In": [], "__name__": "__main__"}
    for source in sources:
        variables["In"].append(source)
        exec(source, variables)
    plt.close("all")
    return variables


@pytest.fixture
def parameters(tiny_model, tmp_path):
    """Three entities do one thing each, in any order. Only reading tells which of them won."""
    rng = random.Random(0)
    with (tmp_path / "cups.jsonl").open("w") as file:
        for split, count in {"train": 2400, "dev": 60}.items():
            for _ in range(count):
                markers = [f"@entity{number}" for number in rng.sample(range(500), 3)]
                sentences = [f"{m} {event} ." for m, event in zip(markers, EVENTS, strict=True)]
                rng.shuffle(sentences)
                question = {
                    "passage": " ".join(sentences),
                    "question": "@placeholder won",
                    "answer": markers[0],
                    "split": split,
                }
                print(json.dumps(question), file=file)
    (tmp_path / "cups.yaml").write_text("source: questions\ndata_path: cups.jsonl\n")
    return {
        "dataset": str(tmp_path / "cups.yaml"),
        "language_model": str(tiny_model),
        "rate": 0.003,
        "frozen_share": 0,
        "sample": None,
        "cpu_bits": 32,
        "device": "cpu",
    }


def dev_accuracy(variables):
    return variables["run"].accuracy(variables["data"].dev)


def test_it_learns_to_read(parameters, capsys):
    before = run_notebook(**parameters, train_questions=0)
    after = run_notebook(**parameters, train_questions=2400)
    assert dev_accuracy(before) < 55
    assert dev_accuracy(after) > 90
    assert "The same as by hand: True" in capsys.readouterr().out
    assert "train_questions=2400" in after["run"].title
    assert after["run"].warning
    assert len(after["table"]) == 2

    in_eight_bits = run_notebook(**parameters | {"cpu_bits": 8}, train_questions=2400, reuse=True)
    assert dev_accuracy(in_eight_bits) > 90


def test_what_it_reads_depends_on_neither_the_answer_nor_the_names(tiny_model):
    variables = run_notebook(
        language_model=str(tiny_model), demo_passages=30, train_questions=0, sample=2, cpu_bits=32
    )
    encode = variables["encode"]
    left_out = 0
    for question in list(variables["data"].train)[:20]:
        assert question.names
        input_ids, choices = encode(question, 15)
        left_out += question.answer not in choices
        for answer in [None, *question.candidates]:
            assert encode(replace(question, answer=answer, names={}), 15) == (input_ids, choices)
    assert 0 < left_out < 20


def test_reuse_resumes_training_and_then_loads_the_model(parameters, monkeypatch):
    parameters |= {"train_questions": 480, "frozen_share": 0.5, "sample": 2}  # 60 updates
    whole = run_notebook(**parameters)["model"].state_dict()

    clip = torch.nn.utils.clip_grad_norm_
    updates = []

    def count_and_stop_once(weights, norm):
        updates.append(norm)
        if len(updates) == 55:
            raise KeyboardInterrupt
        return clip(weights, norm)

    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", count_and_stop_once)
    with pytest.raises(KeyboardInterrupt):
        run_notebook(**parameters)
    resumed = run_notebook(**parameters, reuse=True)["model"].state_dict()
    assert len(updates) == 55 + 10
    loaded = run_notebook(**parameters, reuse=True)
    assert len(updates) == 55 + 10
    torch.testing.assert_close(resumed, whole)
    torch.testing.assert_close(loaded["model"].state_dict(), whole)

    first = loaded["load"](loaded["pretrained"]).state_dict()
    changed = [name for name in whole if not torch.equal(whole[name], first[name])]
    assert any(".layer.1." in name for name in changed)
    assert not any(".layer.0." in name or "embeddings" in name for name in changed)


def test_with_no_model_at_hand_it_says_what_to_do():
    pytest.importorskip("transformers")
    with pytest.raises(NoModel, match="may also be a folder"):
        run_notebook(language_model="nobody/nothing", demo_passages=30)


@pytest.mark.parametrize("words", [0, 15, 60])
def test_an_excerpt_from_text_has_the_sentences_chosen_from_the_stored_corpus(words):
    questions = Study("demo", demo_passages=30).data.train
    for question, overlap in zip(questions, overlaps(questions), strict=True):
        tokens = question.passage.split(" ")
        positions = overlap.tokens_of(choose_sentences(overlap, words))
        assert excerpt(question, words) == [tokens[position] for position in positions]


def test_each_sentence_is_spelt_out_with_its_capital():
    tokens = ["the", "cup", "is", "@entity1", "'s", ".", "she", "won", "."]
    assert spell_out(tokens, {"@entity1": "Smith"}) == " The cup is Smith's. She won."
