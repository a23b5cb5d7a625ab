import numpy as np
import pytest
import torch

from rclib import machine
from rclib.data.overlap import overlaps
from rclib.data.prepare import corpus_of
from rclib.systems.pretrained import int8
from rclib.systems.pretrained.network import Model, load_tokenizer
from rclib.systems.pretrained.prompts import Prompter
from tests.made import random_questions

needs_int8 = pytest.mark.skipif(not int8.available(), reason="the 8-bit kernels are for x86-64")


@pytest.fixture
def questions(tiny_model):
    corpus, prompter = corpus_of(random_questions(0, passages=3)), Prompter(load_tokenizer(tiny_model), 0)
    return [list(prompter.prompts(x, corpus.store.lexicon)) for x in overlaps(corpus)]


def test_the_evidence_is_the_stock_models(tiny_model, questions):
    from transformers import AutoModelForMaskedLM

    prompt, stock = questions[0][0], AutoModelForMaskedLM.from_pretrained(tiny_model, attn_implementation="eager")
    with torch.no_grad():
        out = stock(torch.from_numpy(prompt.ids)[None], output_attentions=True)
    read, at = Model(tiny_model, torch.device("cpu")).read([prompt]), prompt.owners >= 0
    np.testing.assert_allclose(read["logit"][:, 0], out.logits[0, prompt.gap].log_softmax(0)[prompt.ids[at]], atol=1e-4)
    np.testing.assert_allclose(read["to"][:, 3], out.attentions[1][0, 1, prompt.gap, at], atol=1e-6)
    np.testing.assert_allclose(read["back"][:, 0], out.attentions[0][0, 0, at, prompt.gap], atol=1e-6)


def test_questions_read_side_by_side_get_the_same_evidence(tiny_model, questions, monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 3)
    model, threads = Model(tiny_model, torch.device("cpu")), torch.get_num_threads()
    for together, alone in zip(model.read_all(questions * 4), map(model.read, questions * 4), strict=True):
        assert all(np.allclose(together[name], alone[name], atol=1e-5) for name in alone)
    assert torch.get_num_threads() == threads


@needs_int8
@pytest.mark.parametrize("seed", range(4))
def test_an_8_bit_layer_is_near_the_plain_one_even_with_outliers(seed):
    torch.manual_seed(seed)
    layer, spread = torch.nn.Linear(256, 48), torch.ones(256).index_fill(0, torch.tensor([3, 77]), 10)
    if seed == 0:
        layer.weight.data = layer.weight.abs() + 1  # neighbours that would overflow 16 bits
    sample, x = (torch.randn(2, 50, 256) * spread + 5 * spread).unbind()
    with torch.no_grad():
        assert (int8.Int8Linear(layer, sample)(x[None]) - layer(x)).std() < 0.03 * layer(x).std(0).mean()


@needs_int8
def test_an_8_bit_model_reads_nearly_the_same(tiny_model, questions):
    model = Model(tiny_model, torch.device("cpu"))
    plain = np.concatenate([own["to"] for own in model.read_all(questions)])
    model.use_int8(load_tokenizer(tiny_model))
    quick = np.concatenate([own["to"] for own in model.read_all(questions)])
    assert 0 < np.abs(quick - plain).mean() < 0.1 * plain.std()
