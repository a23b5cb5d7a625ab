"""Generative models of a few thousand random weights, with tokenizers of several families."""

import torch

SHARED = {"vocab_size": 100, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
LAYERS = {"hidden_size": 16, "num_hidden_layers": 2, "initializer_range": 0.3}
ATTENTION = LAYERS | {"num_attention_heads": 2, "num_key_value_heads": 2, "intermediate_size": 32}
SIZES = {
    "llama": ATTENTION,
    "phi3": ATTENTION,
    "bert": ATTENTION,
    "mistral": ATTENTION | {"sliding_window": 8},
    "lfm2": ATTENTION | {"layer_types": ["conv", "full_attention"]},
    "gpt2": LAYERS | {"n_head": 2},
    "bloom": LAYERS | {"n_head": 2},
    "mpt": LAYERS | {"n_heads": 2},
    "mamba": LAYERS | {"state_size": 4},
    "t5": {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "decoder_start_token_id": 0},
}


def make_generative(folder, text, kind="llama", pieces="bytes", template="<s> $A", **changes):
    """Save a model with a tokenizer trained on `text`, and return both.

    `pieces` is bytes, as GPT-2's; sentencepiece, which puts a space before any text; or words,
    which drops line ends.
    """
    import transformers
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

    bpe = Tokenizer(models.BPE(unk_token="<unk>"))
    bpe.pre_tokenizer = {
        "bytes": pre_tokenizers.ByteLevel(add_prefix_space=False),
        "sentencepiece": pre_tokenizers.Metaspace(),
        "words": pre_tokenizers.WhitespaceSplit(),
    }[pieces]
    special = ["<unk>", "<s>", "</s>"]
    trainer = trainers.BpeTrainer(vocab_size=90, special_tokens=special, show_progress=False)
    bpe.train_from_iterator([text], trainer)
    if pieces == "sentencepiece":
        bpe.pre_tokenizer = None
        bpe.normalizer = normalizers.Sequence(
            [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        )
    bpe.post_processor = processors.TemplateProcessing(
        single=template, special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=bpe, bos_token="<s>", eos_token="</s>", unk_token="<unk>"
    )

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SHARED | SIZES[kind] | changes)
    if config.is_encoder_decoder:
        network = transformers.AutoModelForSeq2SeqLM.from_config(config)
    else:
        network = transformers.AutoModelForCausalLM.from_config(config)
    tokenizer.save_pretrained(folder)
    network.save_pretrained(folder)
    return transformers.AutoTokenizer.from_pretrained(folder), network.eval()
