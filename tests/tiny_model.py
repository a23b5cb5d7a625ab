"""A masked language model small enough to make in a test."""

import sys

WORDS = " the of said won lost left cup sold city met and final"


def make_tiny_model(folder, seed=0, kind="roberta", **options):
    import torch
    import transformers

    from rclib.lab.systems.pretrained.prompts import SURNAMES

    specials = {token: i for i, token in enumerate(["<s>", "<pad>", "</s>", "<unk>", "<mask>"])}
    text = WORDS + "".join(f" {name}" for name in SURNAMES[:12])
    blank = transformers.RobertaTokenizer(vocab=specials, merges=[], model_max_length=128)
    tokenizer = blank.train_new_from_iterator([text] * 3, vocab_size=400, show_progress=False)
    sizes = {
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 64,
    }
    sizes |= {
        "vocab_size": len(tokenizer),
        "max_position_embeddings": 130,
        "initializer_range": 0.2,
        "pad_token_id": 1,
    }
    config = transformers.AutoConfig.for_model(
        kind, **{k: v for k, v in (sizes | options).items() if v is not None}
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


if __name__ == "__main__":
    make_tiny_model(sys.argv[1])
