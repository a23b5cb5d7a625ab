"""Each score is checked against one plain forward pass."""

import pytest
import torch

from rclib import RclibError
from rclib.lab.replies import Refused, Shortened
from rclib.lab.systems.generative.local import LocalModel, load_local_model
from rclib.lab.systems.pretrained.hub import NoModel
from tests.tiny_generative import make_generative

transformers = pytest.importorskip("transformers")

PROMPT = "Passage: @entity1 lost to @entity12 in @entity3 , where it rained .\n\nWho won?\nAnswer:"
ENDINGS = {marker: f" {marker}\n" for marker in ("@entity1", "@entity12", "@entity3")}
BOS = [1]
EOS = [2]


def plain(network, tokens, count):
    """The log probability of the last `count` tokens."""
    logs = network(torch.tensor([tokens[:-1]])).logits[0, -count:].log_softmax(1)
    return sum(logs[i, token].item() for i, token in enumerate(tokens[-count:]))


def encode(tokenizer, text):
    return tokenizer.encode(text, add_special_tokens=False)


@pytest.mark.parametrize(
    ("kind", "pieces", "template"),
    [
        ("gpt2", "bytes", "$A"),
        ("llama", "bytes", "<s> $A </s>"),
        ("phi3", "sentencepiece", "<s> $A"),
        ("llama", "words", "<s> $A"),
        ("mistral", "bytes", "<s> $A"),
        ("bloom", "bytes", "$A"),
        ("mpt", "bytes", "$A"),
        ("mamba", "bytes", "$A"),
        ("lfm2", "bytes", "<s> $A"),
    ],
)
def test_a_causal_model(tmp_path, kind, pieces, template):
    tokenizer, network = make_generative(tmp_path, PROMPT, kind, pieces, template)
    scores = load_local_model(str(tmp_path)).log_probabilities(PROMPT, ENDINGS)
    assert type(scores) is dict
    before = BOS if template.startswith("<s>") else []
    after = EOS if pieces == "words" else []  # in place of the line's end
    for marker, ending in ENDINGS.items():
        tokens = encode(tokenizer, PROMPT + ending) + after
        count = len(tokens) - len(encode(tokenizer, PROMPT))
        assert scores[marker] == pytest.approx(plain(network, before + tokens, count), abs=1e-3)


def test_a_token_that_spans_the_join(tmp_path):
    tokenizer, network = make_generative(tmp_path, "it rained , rainbow")
    assert len(encode(tokenizer, "it rain")) == len(encode(tokenizer, "it rained"))
    endings = {"ed": "ed", "bow": "bow"}
    scores = LocalModel(tokenizer, network).log_probabilities("it rain", endings)
    for ending, score in scores.items():
        tokens = BOS + encode(tokenizer, f"it rain{ending}")
        assert score == pytest.approx(plain(network, tokens, 1), abs=1e-3)


@pytest.mark.parametrize(
    ("kind", "limit"),
    [("llama", "max_position_embeddings"), ("mpt", "max_seq_len"), ("gpt2", "n_positions")],
)
def test_a_long_prompt_loses_its_start_but_not_its_first_token_and_says_so(tmp_path, kind, limit):
    tokenizer, network = make_generative(tmp_path, PROMPT, kind, **{limit: 64})
    model = load_local_model(str(tmp_path))
    assert type(model.log_probabilities(PROMPT, ENDINGS)) is dict

    scores = model.log_probabilities(PROMPT * 5, ENDINGS)
    assert type(scores) is Shortened
    prompt = encode(tokenizer, PROMPT * 5)
    for marker, ending in ENDINGS.items():
        target = encode(tokenizer, ending)
        expected = plain(network, BOS + prompt[-47:] + target, len(target))
        assert scores[marker] == pytest.approx(expected, abs=1e-3)
    with pytest.raises(Refused, match="context of 64"):
        model.log_probabilities(PROMPT, {"long": " rained" * 70})


@pytest.mark.parametrize(("template", "after"), [("$A </s>", EOS), ("$A", [])])
def test_an_encoder_decoder(tmp_path, template, after):
    tokenizer, network = make_generative(tmp_path, PROMPT, "t5", "words", template)
    scores = load_local_model(str(tmp_path)).log_probabilities(PROMPT, ENDINGS)
    prompt = torch.tensor([encode(tokenizer, PROMPT) + after])
    for marker, score in scores.items():
        target = encode(tokenizer, marker) + EOS
        loss = network(prompt, labels=torch.tensor([target])).loss.item()
        assert score == pytest.approx(-loss * len(target), abs=1e-3)


def test_what_is_no_generative_model(tmp_path):
    make_generative(tmp_path, PROMPT, "bert")
    with pytest.raises(RclibError, match="masked language model"):
        load_local_model(str(tmp_path))
    with pytest.raises(NoModel, match="could not be loaded"):
        load_local_model("nobody/nothing")
