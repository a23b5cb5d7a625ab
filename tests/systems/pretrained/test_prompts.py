import numpy as np
import pytest

from rclib.ingest.prepare import corpus_of
from rclib.lab.overlap import overlaps
from rclib.lab.systems.pretrained.network import load_tokenizer
from rclib.lab.systems.pretrained.prompts import SURNAMES, Prompter
from rclib.lab.systems.pretrained.sentences import choose_sentences
from tests.made import one, random_questions


@pytest.fixture(scope="module")
def tokenizer(tiny_model):
    return load_tokenizer(tiny_model)


def prompts(tokenizer, passage, question, names={}, **options):  # noqa: B006
    corpus = one(passage, question)
    return list(
        Prompter(tokenizer, 0, **options).prompts(
            next(overlaps(corpus)), corpus.store.lexicon, names
        )
    )


def test_the_model_sees_prose(tokenizer):
    passage = "\" i did n't , \" @entity4 's co - pilot said on monday . ( @entity9 ) paid $ 5 ."
    (prompt,) = prompts(
        tokenizer, passage, "@placeholder met @entity9", {"@entity4": "Ann Lee", "@entity9": "Bo"}
    )
    text = tokenizer.decode(prompt.ids, clean_up_tokenization_spaces=False)
    assert (
        text
        == "<s> \"I didn't,\" Ann Lee's co-pilot said on Monday. ( Bo) paid $5.\n<mask> met Bo.</s>"
    )
    assert [tokenizer.decode(prompt.ids[prompt.owners == e]) for e in (0, 1)] == [" Ann Lee", " Bo"]


def test_each_naming_gives_each_entity_a_surname_of_its_own(tokenizer):
    made = prompts(tokenizer, "@entity1 met @entity2 and @entity1", "@placeholder won", namings=2)
    first, second = (tokenizer.decode(prompt.ids[prompt.owners >= 0]).split() for prompt in made)
    assert first[0] == first[2] != first[1] and first != second and set(first) < set(SURNAMES)


def test_text_that_looks_like_a_special_token_stays_text(tokenizer):
    (prompt,) = prompts(tokenizer, "@entity1 said <mask> </s>", "<mask> and @placeholder")
    assert list(np.flatnonzero(prompt.ids == tokenizer.mask_token_id)) == [prompt.gap]
    assert list(prompt.ids).count(tokenizer.sep_token_id) == 1


@pytest.mark.parametrize("seed", range(3))
def test_windows_fit_the_model_and_lose_no_mention(tokenizer, seed):
    for q in random_questions(seed, passages=4, longest=400):
        made = prompts(tokenizer, q.passage, " ".join([q.question, *["city"] * 70 * seed]))
        assert all(len(p.ids) <= 128 and p.ids[p.gap] == tokenizer.mask_token_id for p in made)
        assert sum(np.count_nonzero(p.owners >= 0) for p in made) == q.passage.count("@entity")


@pytest.mark.parametrize("seed", range(3))
def test_chosen_sentences_keep_to_the_budget_and_offer_a_candidate(seed):
    for x in overlaps(corpus_of(random_questions(seed, longest=200))):
        chosen = choose_sentences(x, 25)
        assert len(chosen) == 1 or len(x.tokens_of(chosen)) <= 25
        assert x.mentioned[chosen].any() and list(chosen) == sorted(set(chosen))


def test_the_sentence_that_matches_is_chosen_over_the_lead():
    passage = "@entity1 slept well . " * 5 + "@entity2 sold the ferry . " + "it rained again . " * 5
    assert list(
        choose_sentences(next(overlaps(one(passage, "@placeholder sells a ferry"))), 5)
    ) == [5]
