import random
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from rclib import RclibError, Settings, load_settings
from rclib.data.questions import Fault, Question, is_marker, sentence_starts
from rclib.data.vocabulary import UNKNOWN, Vocabulary
from rclib.ingest import store_writer
from rclib.ingest.datasets import load_dataset, open_questions
from rclib.ingest.prepare import Log, corpus_of, prepare
from rclib.util import machine
from tests.made import one, question_file, random_questions


def stores():
    return list((machine.cache_dir() / "corpora").glob("[!.]*"))


@pytest.mark.parametrize("seed", range(5))
def test_questions_come_back_as_they_went_in_with_each_passage_stored_once(seed):
    questions = random_questions(seed)
    corpus = corpus_of(questions)
    assert [replace(q, rank=("", 0)) for q in corpus] == questions
    assert corpus.store.passage_starts[-1] == sum(
        len(p.split()) for p in {q.passage for q in questions}
    )
    assert isinstance(corpus.store.words.base, np.memmap)


def test_the_order_of_arrival_does_not_change_the_store():
    questions = [replace(q, rank=(q.id, 0)) for q in random_questions(0)]
    assert (
        prepare("a", lambda: questions)[0].fingerprint
        == prepare("b", lambda: questions[::-1])[0].fingerprint
    )
    assert len(stores()) == 1
    changed = [replace(questions[0], question="so @placeholder"), *questions[1:]]
    prepare("c", lambda: changed)
    assert len(stores()) == 2


def test_a_known_source_is_not_read_again():
    first = prepare("source", lambda: random_questions(0))[0]
    assert prepare("source", lambda: pytest.fail("read twice"))[0].fingerprint == first.fingerprint


def test_a_fault_stops_the_build_and_leaves_nothing_unless_skipping_is_asked_for():
    questions = random_questions(0)

    def prepared(fault, skip_bad):
        log = Log(skip_bad)

        def read():
            yield from questions
            log.report(fault)

        return prepare(str(fault), read, log)

    empty = Fault("a.csv", 7, "the passage is empty.")
    with pytest.raises(RclibError, match=r"a\.csv, line 7: the passage is empty"):
        prepared(empty, skip_bad=False)
    assert {file.suffix for file in machine.cache_dir().rglob("*") if file.is_file()} <= {".lock"}
    found = prepared(empty, skip_bad=True)
    assert len(found.corpus) == len(questions)
    assert "skipped: 1, the first at a.csv, line 7" in found.notes[0]
    with pytest.raises(RclibError, match="truncated"):
        prepared(Fault("a.tgz", None, "truncated", fatal=True), skip_bad=True)


@pytest.mark.parametrize("seed", range(5))
def test_the_arrays_are_those_of_one_text_at_a_time(seed, monkeypatch):
    monkeypatch.setattr(store_writer, "BATCH", 4)
    rng = random.Random(seed)
    questions = []
    for question in random_questions(seed):
        ending = rng.choices([".", "?", '"', ")", "''", "so"], k=rng.randint(0, 6))
        questions.append(replace(question, passage=" ".join([question.passage, *ending])))
    corpus = corpus_of(questions)
    store = corpus.store
    for question, row, passage in zip(questions, corpus.rows, corpus.passages, strict=True):
        start, end = store.passage_starts[passage : passage + 2]
        first, last = store.first_sentences[passage : passage + 2]
        tokens = question.passage.split()
        assert list(store.sentence_starts[first:last] - start) == sentence_starts(tokens)

        tokens += question.question.split()
        markers = list(dict.fromkeys(filter(is_marker, tokens)))
        asked = slice(*store.question_starts[row : row + 2])
        expected = [markers.index(token) if token in markers else -1 for token in tokens]
        assert [*store.entities[start:end], *store.entities[asked]] == expected


def test_two_processes_preparing_one_corpus_agree(tmp_path):
    for q in random_questions(0, passages=200):
        (tmp_path / f"{q.id}.question").write_text(question_file(q))
    code = (
        "import sys, pathlib; from rclib.ingest.datasets import *;"
        "c = open_questions(pathlib.Path(sys.argv[1]), Settings(), []).corpus;"
        "print(c.fingerprint, len(list(c)))"
    )
    both = [
        subprocess.Popen([sys.executable, "-c", code, tmp_path], stdout=subprocess.PIPE)
        for _ in range(2)
    ]
    first, second = (process.communicate()[0] for process in both)
    assert first == second
    assert int(first.split()[1]) == len(list(tmp_path.glob("*.question")))
    assert len(stores()) == 1


def test_ties_are_broken_evenly_and_by_the_question_alone():
    passages = ("so " * n + "@entity1 @entity2 @entity3" for n in range(600))
    corpus = corpus_of(Question("q", passage, "@placeholder", "@entity1") for passage in passages)
    best = corpus.best(np.ones(1800))
    assert min(np.bincount(best)) > 160
    assert [corpus.take([i]).best(np.ones(3))[0] for i in range(20)] == list(best[:20])


def test_a_smaller_sample_lies_within_a_larger_one():
    corpus = corpus_of(random_questions(0, passages=50))
    assert (
        set(corpus.sample(0.1, 0).rows)
        < set(corpus.sample(0.3, 0).rows)
        < set(corpus.sample(1, 0).rows)
    )


def test_sentences_keep_their_closing_quotes():
    tokens = 'he won . " it is over ! " she said . " no'.split()  # noqa: SIM905
    assert [tokens[i : i + 2] for i in sentence_starts(tokens)] == [
        ["he", "won"],
        ['"', "it"],
        ["she", "said"],
        ['"', "no"],
    ]


def test_the_vocabulary_counts_a_passage_once_for_each_question():
    corpus = corpus_of(random_questions(1)).take(slice(3, 20))
    expected = Counter(token for q in corpus for token in f"{q.passage} {q.question}".split())
    assert {
        w: n for w, n in zip(corpus.store.lexicon, corpus.word_counts(), strict=True) if n
    } == expected


def test_the_vocabulary_keeps_the_commonest_tokens_markers_included():
    corpus = one("b a a c c c @entity9 @entity4", "@placeholder c @entity7")
    assert Vocabulary.build(corpus, 6, relabel=True) == Vocabulary(
        ["@entity1", "@entity2", "@entity3"], ["@placeholder", "c", "a"]
    )
    vocabulary = Vocabulary.build(corpus, 5, relabel=False)
    assert vocabulary == Vocabulary(["@entity4", "@entity7", "@entity9"], ["@placeholder", "c"])
    other = one("a @entity5", "@placeholder").store
    assert list(vocabulary.translate(other)) == [
        vocabulary.spare_marker,
        vocabulary.first_word,
        UNKNOWN,
    ]


def test_a_source_is_read_again_when_the_code_has_changed(tmp_path, monkeypatch):
    code = tmp_path / "rclib"
    shutil.copytree(
        machine.PACKAGE / "ingest", code / "ingest", ignore=shutil.ignore_patterns("__pycache__")
    )
    shutil.copytree(
        machine.PACKAGE / "data", code / "data", ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.setattr(machine, "PACKAGE", code)
    (tmp_path / "a.question").write_text(question_file(random_questions(0)[0]))

    def times_read():
        open_questions(tmp_path / "a.question", Settings(), [])
        load_dataset(load_settings("demo", demo_passages=20))
        return len(list(machine.cache_dir().glob("sources/[!.]*")))

    assert times_read() == times_read() == 2
    for name, expected in {
        "formats/layouts.py": 3,
        "demo/phrases.toml": 4,
        "prepare.py": 6,
    }.items():
        with (code / "ingest" / name).open("a") as file:
            file.write("\nedited = 1\n")
        assert times_read() == expected


def test_a_question_whose_scores_are_not_numbers_never_takes_the_next_ones_answer():
    corpus = corpus_of(random_questions(0))
    scores = np.ones(corpus.offsets[-1])
    scores[corpus.offsets[2]] = np.nan
    with pytest.raises(RclibError, match=f"question {corpus.ids[2]} are not numbers"):
        corpus.best(scores)
