import pytest

from rclib.ingest.cloze.tokens import sentences, tokenise, written
from tests.ingest.cloze.newsroom import ARTICLE, TOKENISED


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ('"I can\'t," she said.', '" I ca n\'t , " she said .'),
        ("“We’re O’Neil’s” — the players’ cry…", "\" We 're O'Neil 's \" -- the players ' cry ..."),
        ("a 27-year-old co-founder, ten-fold", "a 27 - year - old co-founder , ten-fold"),
        ("U.S.-led and non-U.S. teams won 6-3", "U.S. - led and non-U.S. teams won 6 - 3"),
        ("$1,500.50 (5%) at 7:30 p.m. on 9/11", "$ 1,500.50 ( 5 % ) at 7:30 p.m. on 9/11"),
        ("Dr. J. Roe is No. 1, he said no.", "Dr. J. Roe is No. 1 , he said no ."),
        ("R&B and/or Wire.com cannot", "R&B and / or Wire.com can not"),
        ("see http://example.org/a-b.", "see http://example.org/a-b ."),
        ("Jose\u0301 wrote @entity3", "Jos\u00e9 wrote @ entity3"),
    ],
)
def test_official_habits(text, tokens):
    assert " ".join(map(written, tokenise(text))) == tokens


def test_treebank_tokens_are_the_same_as_raw_text():
    assert sentences(TOKENISED) == sentences(ARTICLE)


def test_sentences_end_at_full_stops_and_lines():
    found = sentences('A heading\n\nMr. Roe said "go." We went')
    assert [" ".join(tokens) for tokens in found] == [
        "A heading",
        'Mr. Roe said " go . "',
        "We went",
    ]
