"""Tiny Stanza models, so that tests run the real `stanza.Pipeline` without a download."""

import hashlib
import importlib
import json
import logging
import tempfile
from pathlib import Path

from rclib.util import storage

MODELS = ("pos", "lemma", "depparse", "ner")
SMALL = "--hidden_dim 32 --num_layers 1 --word_emb_dim 24 --dropout 0.1"
SMALL += " --word_dropout 0.1 --no_pretrain --no_char"
TRAINING = "--lr 0.01 --optim adam --max_steps 150 --eval_interval 150 --log_step 1000"
SYNTAX = (
    f"{SMALL} {TRAINING} --lang en --tag_emb_dim 16 --deep_biaff_hidden_dim 32 --no_second_optim"
)


def train_tiny_stanza(treebank_dir: Path, out_dir: Path) -> Path:
    """Train on the short sentences of a UD treebank, and return a folder for `parser_model`.

    The tagger of names learns that each run of proper nouns is a PERSON.
    """
    import torch

    sentences = [words for words in _sentences(treebank_dir) if 4 <= len(words) <= 16]
    threads, log = torch.get_num_threads(), logging.root.manager.disable
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            trees = _files(Path(scratch), "conllu", _conllu, sentences)
            names = _files(Path(scratch), "json", _names, sentences)
            _train(
                "tagger",
                out_dir / "en/pos",
                trees,
                f"{SYNTAX} --composite_deep_biaff_hidden_dim 8 --batch_size 32",
            )
            _train("lemmatizer", out_dir / "en/lemma", trees, "--dict_only")
            _train(
                "parser",
                out_dir / "en/depparse",
                trees,
                f"{SYNTAX} --batch_size 300 --no_checkpoint",
            )
            characters = "--char_emb_dim 8 --char_hidden_dim 8"
            _train(
                "ner_tagger",
                out_dir / "en/ner",
                names,
                f"{SMALL.replace('--no_char', characters)} {TRAINING}",
            )
    finally:
        torch.set_num_threads(threads)
        logging.disable(log)

    english = {kind: {"tiny": {"md5": _md5(out_dir / "en" / kind / "tiny.pt")}} for kind in MODELS}
    defaults = dict.fromkeys(("tokenize", *MODELS), "tiny")
    english |= {
        "tokenize": {"tiny": {"md5": ""}},
        "packages": {"default": defaults},
        "lang_name": "English",
    }
    storage.write_json(out_dir / "resources.json", {"en": english})
    return out_dir


def _md5(file):
    return hashlib.md5(file.read_bytes()).hexdigest()


def _sentences(treebank_dir):
    """The rows of each sentence, without comments, multiword tokens or empty nodes."""
    for file in sorted(treebank_dir.glob("*.conllu")):
        for block in file.read_text(encoding="utf-8").split("\n\n"):
            rows = [line.split("\t") for line in block.splitlines()]
            yield [[*row[:8], "_", "_"] for row in rows if row[0].isdigit()]


def _conllu(sentences):
    return "".join("".join("\t".join(row) + "\n" for row in rows) + "\n" for rows in sentences)


def _names(sentences):
    def tag(rows, i):
        return (
            "O"
            if rows[i][3] != "PROPN"
            else "I-PERSON"
            if i and rows[i - 1][3] == "PROPN"
            else "B-PERSON"
        )

    return json.dumps(
        [
            [{"text": row[1], "ner": tag(rows, i)} for i, row in enumerate(rows)]
            for rows in sentences
        ]
    )


def _files(folder, suffix, write, sentences):
    train, dev = folder / f"train.{suffix}", folder / f"dev.{suffix}"
    train.write_text(write(sentences), encoding="utf-8")
    dev.write_text(write(sentences[:20]), encoding="utf-8")
    return ["--train_file", str(train), "--eval_file", str(dev)]


def _train(module, folder, files, options):
    where = ["--save_dir", str(folder), "--save_name", "tiny.pt", "--shorthand", "en_tiny", "--cpu"]
    importlib.import_module(f"stanza.models.{module}").main([*files, *where, *options.split()])
