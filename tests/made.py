"""Small corpora, and a parser, that tests make for themselves."""

import random
import zlib

from rclib.data.questions import Question
from rclib.ingest.parsers import Parser, Word
from rclib.ingest.prepare import corpus_of


def one(passage, question, answer=None):
    return corpus_of([Question("q", passage, question, answer)])


def random_questions(seed, passages=12, longest=60, entities=6):
    """Gibberish over so few words that every kind of match happens."""
    rng = random.Random(seed)
    words = ["the", "of", "said", "won", "cup", "sold", "city", "met", ".", ",", '"']
    questions = []
    for p in range(passages):
        markers = [f"@entity{n}" for n in rng.sample(range(3 * entities), rng.randint(1, entities))]
        passage = rng.choices(words + markers, k=rng.randint(0, longest)) + markers
        rng.shuffle(passage)
        for q in range(rng.randint(1, 4)):
            asked = [
                *rng.choices([*words, *markers, "@entity999", "unseen"], k=rng.randint(0, 8)),
                "@placeholder",
            ]
            rng.shuffle(asked)
            questions.append(
                Question(f"{p}-{q}", " ".join(passage), " ".join(asked), rng.choice(markers))
            )
    rng.shuffle(questions)
    return questions


def who_won(seed, count):
    """The winner is neither the commonest entity nor in a fixed place."""
    rng, questions = random.Random(seed), []
    for i in range(count):
        markers = [f"@entity{n}" for n in rng.sample(range(3), 3)]
        sentences = [
            f"{marker} {verb} ."
            for marker, verb in zip(markers, ("won", "lost", "left"), strict=True)
        ]
        questions.append(
            Question(str(i), " ".join(rng.sample(sentences, 3)), "@placeholder won", markers[0])
        )
    return corpus_of(questions)


def who_did(seed, count):
    """Three entities each do one thing, and the question asks about any of them. Without it, a third can be right."""
    rng, questions = random.Random(seed), []
    for i in range(count):
        facts = list(
            zip(rng.sample(range(3), 3), rng.sample(["won", "lost", "left"], 3), strict=True)
        )
        passage, (number, verb) = (
            " ".join(f"@entity{n} {did} ." for n, did in facts),
            rng.choice(facts),
        )
        questions.append(Question(str(i), passage, f"@placeholder {verb}", f"@entity{number}"))
    return corpus_of(questions)


def question_file(q):
    names = "\n".join(f"{marker}:{name}" for marker, name in q.names.items())
    return f"http://example.test/{q.id}\n\n{q.passage}\n\n{q.question}\n\n{q.answer}\n\n{names}"


class ScriptedParser(Parser):
    """Gives the trees it was given, and for any other sentence an arbitrary tree that depends only on its words."""

    name = identity = "scripted"
    on_gpu = True  # which keeps the work in this process, where `seen` can record it

    def __init__(self, trees=None):
        super().__init__()
        self.trees, self.seen = trees or {}, []

    def _parse(self, sentences):
        self.seen += [" ".join(tokens) for tokens in sentences]
        return [self.trees.get(" ".join(tokens)) or self._arbitrary(tokens) for tokens in sentences]

    def _arbitrary(self, tokens):
        rng = random.Random(zlib.crc32(" ".join(tokens).encode()))
        order = rng.sample(range(len(tokens)), len(tokens))
        heads = {i: rng.choice(order[:n]) if n else -1 for n, i in enumerate(order)}
        tags = {"said": "VERB", "won": "VERB", "sold": "VERB"}
        return [
            Word(t, tags.get(t, "X"), heads[i], rng.choice(["nsubj", "obj"]))
            for i, t in enumerate(tokens)
        ]

    def _entities(self, sentences):
        raise NotImplementedError


def tree(text):
    """`word/head/relation` for each word, with heads counted from 0. A word in capitals is a verb."""
    parts = [part.split("/") for part in text.split()]
    words = [
        Word(w.lower(), "VERB" if w.isupper() else "X", int(head), relation)
        for w, head, relation in parts
    ]
    return {" ".join(w.lower() if w.isupper() else w for w, _, _ in parts): words}


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder
