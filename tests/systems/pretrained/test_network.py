import numpy as np
import pytest
import torch

from rclib import RclibError
from rclib.ingest.prepare import corpus_of
from rclib.lab.overlap import overlaps
from rclib.lab.systems.pretrained import int8
from rclib.lab.systems.pretrained.network import Model, load_tokenizer
from rclib.lab.systems.pretrained.prompts import Prompt, Prompter
from rclib.util import machine
from tests.made import random_questions
from tests.tiny_model import make_tiny_model

needs_int8 = pytest.mark.skipif(not int8.available(), reason="the 8-bit kernels are for x86-64")


@pytest.fixture
def questions(tiny_model):
    corpus, prompter = (
        corpus_of(random_questions(0, passages=3)),
        Prompter(load_tokenizer(tiny_model), 0),
    )
    return [list(prompter.prompts(x, corpus.store.lexicon)) for x in overlaps(corpus)]


def test_the_evidence_is_the_stock_models(tiny_model, questions):
    from transformers import AutoModelForMaskedLM

    prompt, stock = (
        questions[0][0],
        AutoModelForMaskedLM.from_pretrained(tiny_model, attn_implementation="eager"),
    )
    with torch.no_grad():
        out = stock(torch.from_numpy(prompt.ids)[None], output_attentions=True)
    read, at = Model(tiny_model, torch.device("cpu")).read([prompt]), prompt.owners >= 0
    np.testing.assert_allclose(
        read["logit"][:, 0], out.logits[0, prompt.gap].log_softmax(0)[prompt.ids[at]], atol=1e-4
    )
    np.testing.assert_allclose(read["to"][:, 3], out.attentions[1][0, 1, prompt.gap, at], atol=1e-6)
    np.testing.assert_allclose(
        read["back"][:, 0], out.attentions[0][0, 0, at, prompt.gap], atol=1e-6
    )


def test_questions_read_side_by_side_get_the_same_evidence(tiny_model, questions, monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 3)
    model, threads = Model(tiny_model, torch.device("cpu")), torch.get_num_threads()
    for together, alone in zip(
        model.read_all(questions * 4), map(model.read, questions * 4), strict=True
    ):
        assert all(np.allclose(together[name], alone[name], atol=1e-5) for name in alone)
    assert torch.get_num_threads() == threads


@needs_int8
@pytest.mark.parametrize("seed", range(4))
def test_an_8_bit_layer_is_near_the_plain_one_even_with_outliers(seed):
    torch.manual_seed(seed)
    layer, spread = (
        torch.nn.Linear(256, 48),
        torch.ones(256).index_fill(0, torch.tensor([3, 77]), 10),
    )
    if seed == 0:
        layer.weight.data = layer.weight.abs() + 1  # neighbours that would overflow 16 bits
    sample, x = (torch.randn(2, 50, 256) * spread + 5 * spread).unbind()
    with torch.no_grad():
        assert (int8.Int8Linear(layer, sample)(x[None]) - layer(x)).std() < 0.03 * layer(x).std(
            0
        ).mean()


@pytest.mark.parametrize("seed", range(6))
def test_each_token_is_rounded_to_the_nearest_of_256_levels_between_its_extremes(seed):
    rng = np.random.default_rng(seed)
    width = int(rng.integers(2, 300))
    x = (rng.normal(size=(9, width)) + np.array([-50, 0, 50]).repeat(3)[:, None]).astype(
        "f"
    )  # of one sign, or both
    gain, shift = rng.uniform(0.5, 1, (2, width)).astype("f")
    levels, low, step = int8._to_levels(x, gain, shift)
    plain = x * gain + shift
    assert (levels.min(1) == 0).all() and (levels.max(1) == 255).all()
    assert np.allclose(low, plain.min(1), atol=1e-4) and np.allclose(
        255 * step, np.ptp(plain, axis=1), atol=1e-4
    )
    assert (np.abs(low[:, None] + levels * step[:, None] - plain) <= step[:, None] / 2 + 1e-4).all()


@needs_int8
def test_an_8_bit_model_reads_nearly_the_same(tiny_model, questions):
    model = Model(tiny_model, torch.device("cpu"))
    plain = np.concatenate([own["to"] for own in model.read_all(questions)])
    model.use_int8(load_tokenizer(tiny_model))
    quick = np.concatenate([own["to"] for own in model.read_all(questions)])
    assert 0 < np.abs(quick - plain).mean() < 0.1 * plain.std()


ARCHITECTURES = {
    "bert": {"max_position_embeddings": 64},  # fewer than its tokenizer says
    "deberta": {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]},
    "deberta-v2": {
        "relative_attention": True,
        "pos_att_type": ["c2p", "p2c"],
        "share_att_key": True,
    },
    "mpnet": {},
    "longformer": {"attention_window": 16},
}
MORE = {
    "albert": {"embedding_size": 16},
    "distilbert": {},
    "electra": {"embedding_size": 16},
    "modernbert": {},
}


@pytest.mark.parametrize(
    "kind", [*ARCHITECTURES, *(pytest.param(kind, marks=pytest.mark.slow) for kind in MORE)]
)
def test_other_architectures_read_as_they_do_stock(kind, tmp_path):
    transformers = pytest.importorskip("transformers")
    folder = make_tiny_model(tmp_path, kind=kind, **(ARCHITECTURES | MORE)[kind])
    corpus, tokenizer = corpus_of(random_questions(0, passages=1)), load_tokenizer(folder)
    prompt = next(
        Prompter(tokenizer, 0).prompts(next(iter(overlaps(corpus))), corpus.store.lexicon)
    )
    with torch.no_grad():
        logits = transformers.AutoModelForMaskedLM.from_pretrained(folder)(
            torch.from_numpy(prompt.ids)[None]
        ).logits
    model = Model(folder, torch.device("cpu"))
    expected = logits[0, prompt.gap].log_softmax(0)[prompt.ids[prompt.owners >= 0]]
    read, everywhere = (
        model.read([prompt]),
        model.read([prompt._replace(owners=np.zeros_like(prompt.ids))]),
    )
    firsts = np.unique(read["candidate"], return_index=True)[1]
    np.testing.assert_allclose(read["logit"][firsts, 0], expected[firsts], atol=1e-4)
    np.testing.assert_allclose(everywhere["to"].sum(axis=0), 1, atol=1e-4)
    if int8.available():
        model.use_int8(tokenizer)
        assert np.abs(model.read([prompt])["logit"] - read["logit"]).mean() < 0.3


def test_longformers_window_is_put_in_its_place(tmp_path):
    """With a window over the whole prompt, a Longformer is a RoBERTa with the same weights."""
    pytest.importorskip("transformers")
    wide = Model(
        make_tiny_model(tmp_path / "a", kind="longformer", attention_window=64), torch.device("cpu")
    )
    plain = Model(make_tiny_model(tmp_path / "b"), torch.device("cpu"))
    plain.network.load_state_dict(
        {
            name.replace("longformer", "roberta"): values
            for name, values in wide.network.state_dict().items()
        },
        strict=False,
    )
    prompt = Prompt(np.arange(5, 30), np.arange(25) % 3 - 1, 20)
    for name, values in plain.read([prompt]).items():
        np.testing.assert_allclose(wide.read([prompt])[name], values, atol=1e-4)


def test_a_model_with_no_attention_or_no_head_is_refused_by_name(tiny_model, tmp_path):
    from transformers import AutoModel

    with pytest.raises(RclibError, match=r"The fnet model in .* attention"):
        Model(make_tiny_model(tmp_path / "a", kind="fnet"), torch.device("cpu"))
    AutoModel.from_pretrained(tiny_model).save_pretrained(tmp_path / "b")
    with pytest.raises(RclibError, match=r"The roberta model in .* without weights .* lm_head"):
        Model(tmp_path / "b", torch.device("cpu"))
