"""The cells are run in this process, one after another, until one fails."""

import html
import re
import sys
from dataclasses import replace

import nbformat
import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

from rclib import Study
from rclib.data.questions import MARKER
from rclib.lab import harness
from rclib.lab.analysis.mistakes.labels import own_labels
from rclib.util import machine
from tests.systems.generative.responses import KEY, error, prompt_of, reply
from tests.tiny_generative import make_generative

NOTEBOOK = machine.shipped() / "notebooks" / "10_language_models.ipynb"
SMALL = {"demo_passages": 20, "parser": "none", "sample": 3, "causal_model": "none"}


@pytest.fixture
def shell(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    yield InteractiveShell.instance()
    InteractiveShell.clear_instance()


def run(shell, server=None, **changes):
    """What the notebook shows, and its error if it has one."""
    parameters = SMALL | changes
    if server:
        parameters |= {"base_url": server.url, "chat_model": "mock"}
        server.requests.clear()
    shown = []
    for cell in nbformat.read(NOTEBOOK, 4).cells:
        if cell.cell_type != "code":
            continue
        if "parameters" in cell.metadata.get("tags", ()):
            cell.source += "".join(f"\n{name} = {value!r}" for name, value in parameters.items())
        with capture_output() as captured:
            failure = shell.run_cell(cell.source, store_history=True).error_in_exec
        shown += [captured.stdout, captured.stderr]
        for output in captured.outputs:
            shown += output.data.values()
        if failure:
            break
    return html.unescape("\n".join(shown)), failure


def first_choice(request):
    first = re.search("only: ([^,]*)", prompt_of(request))[1]
    return reply(f"I think it is {first}.")


def test_with_no_model_it_says_so_and_ends(shell, server):
    server.respond = lambda request: None
    for shown, failure in (run(shell, causal_model="nobody/nothing"), run(shell, server)):
        assert failure is None
        assert "No local model is at hand" in shown
        assert "No chat model is at hand" in shown


def test_each_kind_of_reply_is_counted_and_reuse_asks_nothing(shell, server):
    odd = {
        1: error(429, "Wait."),
        3: reply("I cannot tell."),
        4: reply("<think>It is"),
        5: error(400, "Filtered.", code="content_filter"),
    }
    server.respond = lambda request: odd.get(len(server.requests)) or first_choice(request)
    shown, failure = run(shell, server)
    assert failure is None
    has_markers = [bool(MARKER.search(prompt_of(request))) for request in server.requests]
    assert has_markers == [True] * 7 + [False] * 6

    markers, names = shell.user_ns["chat_runs"]
    dev, test = shell.user_ns["study"].data.scored.values()
    assert markers.choices(dev)[markers.scored(dev)].tolist() == [0, -1, -1]
    assert markers.choices(test)[markers.scored(test)].tolist() == [0, 0]
    assert names.choices(dev)[names.scored(dev)].tolist() == [0, 0, 0]
    assert len(markers.notes) == 3 and all(note in shown for note in markers.notes)
    assert "Word distance" in shown and "Guessing would get" in shown
    assert markers.warning

    assert run(shell, server, reuse=True)[1] is None
    assert server.requests == []


def test_after_an_error_reuse_carries_on_and_the_key_is_nowhere(shell, server):
    def failing(request):
        return first_choice(request) if len(server.requests) < 5 else error(401, f"Bad {KEY}")

    server.respond = failing
    shown, failure = run(shell, server)
    assert "status 401: Bad [key]" in str(failure) and KEY not in shown

    server.respond = first_choice
    assert run(shell, server, reuse=True)[1] is None
    assert len(server.requests) == 4 * 3 - 4
    for file in machine.outputs_dir().rglob("*"):
        assert file.is_dir() or KEY.encode() not in file.read_bytes()


def test_a_local_model_answers_the_prompt_of_the_exported_task(shell, tmp_path):
    pytest.importorskip("transformers")
    folder = tmp_path / "tiny-gpt"
    make_generative(folder, harness.PROMPT + " @entity0123456789", "gpt2", n_positions=64)
    shown, failure = run(shell, causal_model=str(folder), sample=1)
    assert failure is None
    assert "1 of 1 prompts on test were cut" in shown

    questions = shell.user_ns["questions"]
    stored = shell.user_ns["causal_runs"][0]
    i = stored.scored(questions).argmax()
    question = replace(questions[i], names={})
    logs = np.array(list(shell.user_ns["causal_lm"](question, str(folder)).values()))
    scores = stored.scores(questions)[questions.offsets[i] : questions.offsets[i + 1]]
    np.testing.assert_allclose(scores, np.exp(logs) / np.exp(logs).sum(), rtol=1e-4)
    assert shell.user_ns["prompt"](question) == harness.PROMPT.format(
        passage=question.passage, question=question.question, choices=", ".join(question.candidates)
    )


def test_it_labels_only_when_asked_and_notebook_06_reads_the_file(shell, server):
    def labelling(request):
        if not prompt_of(request).startswith("STEP 1"):
            return first_choice(request)
        marker = re.search(r"Passage: .*?(@entity\d+)", prompt_of(request))[1]
        return reply(f"answer: {marker}\nconfident: no\ncategory: ambiguous_hard")

    def labelling_requests(**parameters):
        assert run(shell, server, sample=1, **parameters)[1] is None
        return sum(prompt_of(request).startswith("STEP 1") for request in server.requests)

    server.respond = labelling
    assert labelling_requests() == 0
    assert labelling_requests(questions_to_label=2) == 4
    assert labelling_requests(questions_to_label=3) == 2

    study = Study("demo", demo_passages=20, other_labels=shell.user_ns["labels_file"])
    (found,) = own_labels(study)
    assert found.source == "labels in labels_mock.csv, model-labelled"
    assert list(found.categories) == ["ambiguous_hard"] * 3
