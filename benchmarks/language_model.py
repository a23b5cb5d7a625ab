"""The language model's fast paths against the stock model, on prompts of a CPU's length."""

from typing import Any

import torch

from benchmarks.made import cnn_like, race
from rclib.config.settings import Settings
from rclib.ingest.prepare import corpus_of
from rclib.lab.overlap import overlaps
from rclib.lab.systems.pretrained.hub import NoModel, locate_model
from rclib.lab.systems.pretrained.masked_lm import CPU_WORDS
from rclib.lab.systems.pretrained.network import Model, load_tokenizer
from rclib.lab.systems.pretrained.prompts import Prompter

QUESTIONS, TOKENS, ROUNDS = 6, 216, 3


def language_model() -> dict[str, Any]:
    try:
        folder = locate_model(Settings().language_model)
    except NoModel as reason:
        return {"not measured": str(reason)}
    from transformers import AutoModelForMaskedLM

    corpus = corpus_of(cnn_like(QUESTIONS)).take(slice(QUESTIONS))
    tokenizer = load_tokenizer(folder)
    prompter = Prompter(tokenizer, CPU_WORDS)
    prompter.longest = TOKENS  # made-up words take more tokens than real ones
    prompts = [next(prompter.prompts(x, corpus.store.lexicon)) for x in overlaps(corpus)]
    stock = AutoModelForMaskedLM.from_pretrained(folder).eval()
    ours = Model(folder, torch.device("cpu"))
    ours.use_int8(tokenizer)

    def read_with_stock() -> int:
        for prompt in prompts:
            stock(torch.from_numpy(prompt.ids)[None])
        return len(prompts)

    def read_with_ours() -> int:
        return len(ours.read_all([[prompt] for prompt in prompts]))

    with torch.no_grad():
        rates = race({"stock": read_with_stock, "ours": read_with_ours}, ROUNDS)
    tokens = sum(len(prompt.ids) for prompt in prompts) / QUESTIONS
    return {
        "questions_per_second": rates,
        "tokens": tokens,
        "speedup": {"language_model": rates["ours"] / rates["stock"]},
    }
