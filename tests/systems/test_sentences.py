"""The reader that encodes each sentence alone."""

import pytest
import torch

from rclib.gru import Sharing
from rclib.lab.systems.readers.sentences import SentenceReader
from rclib.model import StanfordReader

QUESTIONS = torch.tensor([[9, 8, 7], [6, 5, 0], [7, 0, 0]])
CANDIDATES = torch.tensor([[1, 2, 3]] * 3)


def random_passages(seed):
    """Three padded passages, as lists of sentences and as a batch."""
    generator = torch.Generator().manual_seed(seed)
    passages = []
    for count in (4, 1, 2):
        lengths = torch.randint(1, 7, (count,), generator=generator).tolist()
        passages.append([torch.randint(1, 20, (n,), generator=generator) for n in lengths])
    numbers = [[torch.full_like(s, n) for n, s in enumerate(passage)] for passage in passages]
    ids, sentences = (
        torch.nn.utils.rnn.pad_sequence(list(map(torch.cat, each)), batch_first=True)
        for each in (passages, numbers)
    )
    return passages, ids, sentences


@pytest.mark.parametrize("seed", range(5))
def test_it_is_the_papers_reader_on_sentences_that_are_encoded_one_by_one(seed):
    torch.manual_seed(seed)
    reader = SentenceReader(20, 4, embedding_dim=8, hidden_size=16, embedding_init="normal").eval()
    torch.nn.init.normal_(reader.relevance.W_s.weight)
    passages, ids, sentences = random_passages(seed)
    scores, alpha = reader(ids, sentences, QUESTIONS, CANDIDATES, Sharing.one_each(ids))

    for i, passage in enumerate(passages):
        encoded = [reader.encode(sentence[None], QUESTIONS[i, None]) for sentence in passage]
        p = torch.cat([states for states, _ in encoded], dim=1)
        q = encoded[0][1]
        weights, o = reader.attend(p, q[:, None], torch.zeros(p.shape[:2], dtype=torch.bool))
        assert torch.allclose(alpha[i, : p.shape[1]], weights[0, 0], atol=1e-5)
        assert torch.allclose(scores[i], reader.predict(o[0], q, CANDIDATES[:1])[0], atol=1e-5)

    _, with_context = StanfordReader.forward(reader, ids, QUESTIONS, CANDIDATES)
    assert not torch.allclose(alpha[0], with_context[0], atol=1e-4)
    assert torch.allclose(alpha[1], with_context[1], atol=1e-5)  # it has one sentence
