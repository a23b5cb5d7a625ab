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
    """Three entities each do one thing. Without the question, a third of answers can be right."""
    rng = random.Random(seed)
    questions = []
    for i in range(count):
        numbers = rng.sample(range(3), 3)
        verbs = rng.sample(["won", "lost", "left"], 3)
        facts = list(zip(numbers, verbs, strict=True))
        passage = " ".join(f"@entity{number} {verb} ." for number, verb in facts)
        number, verb = rng.choice(facts)
        questions.append(Question(str(i), passage, f"@placeholder {verb}", f"@entity{number}"))
    return corpus_of(questions)


def question_file(q):
    names = "\n".join(f"{marker}:{name}" for marker, name in q.names.items())
    return f"http://example.test/{q.id}\n\n{q.passage}\n\n{q.question}\n\n{q.answer}\n\n{names}"


class ScriptedParser(Parser):
    """Gives the trees that it was given, and otherwise one that depends only on the words."""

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
    """From `word/head/relation` for each word. Heads count from 0, and a verb is in capitals."""
    tokens = []
    words = []
    for part in text.split():
        token, head, relation = part.split("/")
        is_verb = token.isupper()
        tokens.append(token.lower() if is_verb else token)
        words.append(Word(token.lower(), "VERB" if is_verb else "X", int(head), relation))
    return {" ".join(tokens): words}


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder
