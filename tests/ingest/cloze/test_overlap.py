import random
import string

from rclib.ingest.cloze import article_overlap


def words(seed, count):
    rng = random.Random(seed)
    return ["".join(rng.choices(string.ascii_lowercase, k=3)) for _ in range(count)]


def tagged(tokens, seed):
    """The text as some tagger would leave it: it has its own numbers, and its own opinion of one word in fifty."""
    rng = random.Random(seed)
    return " ".join(
        f"@entity{rng.randrange(99)}" if rng.random() < 0.02 else token for token in tokens
    )


def test_the_same_article_under_another_tagger():
    articles = [words(n, 300) for n in range(6)]
    train = [tagged(article, n) for n, article in enumerate(articles)] * 8
    evaluation = [tagged(articles[1], "a"), tagged(articles[4][:200] + words("more", 50), "b")] * 8
    assert (
        article_overlap(iter(train), iter(evaluation))
        == [False, True, False, False, True, False] * 8
    )


def test_boilerplate_is_not_overlap():
    articles = [words(n, 100) + words("notice", 200) for n in range(10)]
    found = article_overlap(
        [tagged(article, n) for n, article in enumerate(articles)], [tagged(articles[3], "a")]
    )
    assert found == [n == 3 for n in range(10)]


def test_a_shared_quotation_is_not_overlap():
    quotation = words("quote", 60)
    assert article_overlap(
        [" ".join(words(1, 200) + quotation)], [" ".join(quotation + words(2, 200))]
    ) == [False]


def test_short_and_missing_passages():
    assert article_overlap(["@entity1 won .", "@entity1 lost .", ""], ["@entity5 won ."]) == [
        True,
        False,
        False,
    ]
    assert article_overlap(["@entity1 won ."], []) == [False]
    assert article_overlap([], ["@entity1 won ."]) == []
