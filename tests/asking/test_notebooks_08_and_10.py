"""The cells are run in this process, one after another as by hand, so that an error in one does not stop the next."""

import html
import json
import re
import sys
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

from rclib.data.questions import MARKER
from rclib.util import machine

NOTEBOOKS, KEY = Path(__file__).parents[2] / "notebooks", "sk-not-a-real-key"
SMALL = {"demo_passages": 20, "parser": "none", "sample": 3, "causal_model": "none"}


@pytest.fixture
def shell(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(
        sys.modules, "__main__", sys.modules["__main__"]
    )  # which the shell replaces
    monkeypatch.setattr(plt, "show", plt.close)
    yield InteractiveShell.instance()
    InteractiveShell.clear_instance()


def run(shell, number, pasted=(), skip_setup=False, edit=("", ""), **parameters):
    """What the notebook shows, and its errors."""
    shown, errors = [], []
    for cell in nbformat.read(next(NOTEBOOKS.glob(f"{number}_*")), 4).cells:
        source = cell.source.replace(*edit) if cell.cell_type == "code" else ""
        if "parameters" in cell.metadata.get("tags", ()):
            source += "".join(f"\n{name} = {value!r}" for name, value in parameters.items())
        elif source.startswith("%%text") and (name := source.split()[1]) in pasted:
            source = f"%%text {name}\n{pasted[name]}"
        elif skip_setup and "from rclib import" in source:
            continue
        with capture_output() as captured:
            error = shell.run_cell(source, store_history=True).error_in_exec
        errors += [str(error)] if error else []
        shown += [
            captured.stdout,
            captured.stderr,
            *(text for each in captured.outputs for text in each.data.values()),
        ]
    return html.unescape("\n".join(shown)), errors


ASKING = {"system": "word_distance", "parser": "rules"}
STORY = (
    'Mara Quill kept the key in C:\\new\\table. Tobin Ash lost his oar. He said, """never again"'
)


def test_pasted_text_stays_as_it_is_and_each_question_has_its_table(shell):
    questions = "1. Who kept the key?\n\n2) When did he lose it?\n3. ___ lost his oar"
    shown, errors = run(shell, "08", {"article": STORY, "questions": questions}, **ASKING)
    assert errors == [] and "C:\\new\\table" in shown and "example" not in shown
    assert (
        "**Mara Quill**" in shown
        and "**Tobin Ash**" in shown
        and "'When did he lose it?' cannot be" in shown
    )
    assert "names for “Who kept the key?”" in shown and "names for “___ lost his oar”" in shown


def test_a_question_with_no_article_says_that_it_is_of_the_example(shell):
    shown, errors = run(
        shell, "08", question=["Who won the final?", "Who hurt her wrist?"], **ASKING
    )
    assert errors == [] and "No article was given" in shown and "**Maria Jensen**" in shown


def test_an_error_leaves_no_earlier_answer(shell):
    for pasted, parameters, message in [
        ({"questions": "What day did she win?"}, {}, "always a name"),
        ({"article": STORY}, {}, "has no question"),
        ({}, {"lm_word": 3}, "lm_words"),
    ]:
        assert "Halvorsen" in run(shell, "08", **ASKING)[0]
        shown, errors = run(shell, "08", pasted, skip_setup=True, **ASKING | parameters)
        assert len(errors) == 1 and message in errors[0] and "Halvorsen" not in shown


@pytest.fixture
def server(monkeypatch):
    """A chat server on loopback. `reply` gives a status and a text for a prompt; `prompts` are those it was sent."""
    pytest.importorskip("openai")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send(404, {})

        def do_POST(self):
            assert self.headers["Authorization"] == f"Bearer {KEY}"
            prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][
                0
            ]["content"]
            server.prompts.append(prompt)
            status, text = server.reply(prompt)
            message = {"role": "assistant", "content": text}
            self.send(
                status,
                {"choices": [{"message": message}]}
                if status == 200
                else {"error": {"message": text}},
            )

        def send(self, status, body):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.prompts, server.reply = [], first_choice
        server.parameters = SMALL | {
            "base_url": f"http://127.0.0.1:{server.server_port}/v1",
            "chat_model": "mock",
        }
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def first_choice(prompt):
    return 200, f"I think it is {re.search('only: ([^,]*)', prompt)[1]}."


def test_with_no_model_it_says_so_and_ends(shell, server):
    server.shutdown()
    server.server_close()
    for parameters in (SMALL | {"causal_model": "nobody/nothing"}, server.parameters):
        shown, errors = run(shell, "10", **parameters)
        assert (
            errors == []
            and "No local model is at hand" in shown
            and "No chat model is at hand" in shown
        )


def test_a_chat_model_is_retried_compared_and_shown_again_for_nothing(shell, server):
    server.reply = lambda prompt: {1: (429, "wait"), 2: (503, "busy"), 4: (200, None)}.get(
        len(server.prompts), first_choice(prompt)
    )
    shown, errors = run(shell, "10", **server.parameters)
    assert errors == [] and len(server.prompts) == 2 + 4 * 3
    assert all(map(MARKER.search, server.prompts[:8])) and not any(
        map(MARKER.search, server.prompts[8:])
    )
    markers, names = shell.user_ns["chat_runs"]
    dev = shell.user_ns["study"].data.dev
    assert (
        markers.choices(dev)[markers.scored(dev)].tolist() == [0, -1, 0]
        and markers.notes[0] in shown
    )
    assert names.choices(dev)[names.scored(dev)].tolist() == [0, 0, 0] and not names.notes
    assert "real_names=True" in shown and "Word distance" in shown and markers.warning

    server.prompts, server.reply = [], first_choice
    assert run(shell, "10", reuse=True, **server.parameters)[1] == [] == server.prompts
    assert shell.user_ns["chat_runs"] == [markers, names]
    run(shell, "10", edit=("Passage: ", "Text: "), reuse=True, **server.parameters)
    assert len(server.prompts) == 4 * 3  # an edited prompt is not answered from the old run


def test_after_an_error_it_carries_on_and_the_key_is_nowhere(shell, server):
    parameters = server.parameters | {"sample": 8}
    server.reply = lambda prompt: (
        first_choice(prompt) if len(server.prompts) < 15 else (401, f"bad key {KEY}")
    )
    shown, errors = run(shell, "10", **parameters)
    assert (
        len(errors) == 1
        and "status 401" in errors[0]
        and KEY not in shown
        and "nothing to compare" in shown
    )

    server.prompts, server.reply = [], first_choice
    assert run(shell, "10", **parameters)[1] == []
    assert (
        sum(bool(MARKER.search(prompt)) for prompt in server.prompts) <= 5 + 2
    )  # a few again, and the two left
    assert not any(
        KEY.encode() in file.read_bytes()
        for file in machine.outputs_dir().rglob("*")
        if file.is_file()
    )


def test_a_causal_model_scores_each_candidate_as_one_plain_pass_does(shell, tiny_model, tmp_path):
    from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

    tokenizer, folder = AutoTokenizer.from_pretrained(tiny_model), tmp_path / "tiny-gpt"
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 2048, "initializer_range": 0.5}
    network = GPT2LMHeadModel(GPT2Config(vocab_size=len(tokenizer), **sizes)).eval()
    for part in (tokenizer, network):
        part.save_pretrained(folder)
    shown, errors = run(shell, "10", **SMALL | {"causal_model": str(folder), "sample": 1})
    assert errors == [] and "model=tiny-gpt" in shown

    question = replace(shell.user_ns["first"], names={})
    start = tokenizer.encode(shell.user_ns["prompt"](question))
    for marker, score in shell.user_ns["causal_lm"](question, str(folder)).items():
        ending = tokenizer.encode(f" {marker}\n", add_special_tokens=False)
        logs = network(torch.tensor([start + ending])).logits[0, len(start) - 1 : -1].log_softmax(1)
        assert score == pytest.approx(logs[np.arange(len(ending)), ending].sum().item(), abs=1e-3)
