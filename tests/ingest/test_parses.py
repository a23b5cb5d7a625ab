import pytest

from rclib.ingest import trees as parses
from rclib.ingest.prepare import corpus_of
from rclib.ingest.trees import all_sentences, parse_sentences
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
