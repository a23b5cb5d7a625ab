import pytest

from rclib.data.questions import Question
from rclib.ingest import trees as parses
from rclib.ingest.prepare import corpus_of
from rclib.ingest.trees import all_sentences, parse_questions, parse_sentences
from tests.made import ScriptedParser, one, random_questions


class Dying(ScriptedParser):
    def _parse(self, sentences):
        if len(self.seen) > 20:
            raise KeyboardInterrupt
        return super()._parse(sentences)


def test_an_interrupted_parse_goes_on_from_its_last_chunk(monkeypatch):
    monkeypatch.setattr(parses, "CHUNK_TOKENS", 50)
    corpus, first, second = corpus_of(random_questions(0, passages=40)), Dying(), ScriptedParser()
    with pytest.raises(KeyboardInterrupt):
        parse_sentences(corpus, first, all_sentences(corpus))
    parses._open.cache_clear()
    assert (
        parse_sentences(corpus, second, all_sentences(corpus))
        .parsed[: corpus.store.passage_starts[-1]]
        .all()
    )
    assert len(first.seen) + len(second.seen) == len(all_sentences(corpus))


def test_markers_are_shown_as_names_and_long_sentences_in_pieces():
    corpus, parser = one("@entity1 " + "so " * 200 + "@entity2", "@placeholder"), ScriptedParser()
    parse_sentences(corpus, parser, all_sentences(corpus))
    assert parser.seen == ["Morgan" + " so" * 119, "so " * 81 + "Morgan"]


def test_questions_that_look_the_same_to_the_parser_are_parsed_once():
    asked = ["@placeholder met @entity2", "@entity1 met @placeholder"]
    corpus = corpus_of(
        Question(str(i), "@entity1 met @entity2", text) for i, text in enumerate(asked)
    )
    parser = ScriptedParser()
    tree = parse_questions(corpus, parser).reader()
    first, second, end = corpus.store.question_starts
    assert parser.seen == ["Morgan met Morgan"]
    assert tree(first, second) == tree(second, end)
    assert tree(second, end)[1].lemma
