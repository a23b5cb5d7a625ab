"""`encode_words` against looking every token up."""

import numpy as np
import pytest
import torch
from torch import nn

from rclib.gru import BiRNN, encode_words
from tests.gru.test_birnn import (  # noqa: F401 (a fixture)
    assert_close,
    packed,
    threads,
    with_gradients,
)


def example(B=9, T=30, D=10, H=20, cell="gru", words=12):
    table = nn.Embedding(words, D, padding_idx=0)
    return BiRNN(D, H, cell), table, torch.randint(words, (B, T)), torch.randint(1, T + 1, (B,))


def mask_of(ids, lengths, D, rate, seed):
    """A seed's dropout mask [B, T, D], read from a layer whose state is the tanh of its input."""
    layer, table = BiRNN(D, D), nn.Embedding.from_pretrained(torch.ones(int(ids.max()) + 1, D))
    for values in layer.parameters():
        nn.init.zeros_(values)
    layer.left_to_right.weight_ih_l0.data[2 * D :] = torch.eye(D)
    layer.left_to_right.bias_ih_l0.data[D : 2 * D] = -30  # it keeps nothing of the last state
    torch.manual_seed(seed)
    return (encode_words(layer, table, ids, lengths, rate)[:, :, :D] > 0.5) / (1 - rate)


@pytest.mark.parametrize("rate", [0, 0.3])
@pytest.mark.parametrize("seed", range(12))
def test_states_and_gradients_are_those_of_the_plain_lookup(seed, rate):
    torch.set_num_threads(1 + seed % 5)
    B, T, D, H = np.random.default_rng(seed).integers(1, 40, 4).tolist()
    layer, table, ids, lengths = example(
        B, T, D, H, ("gru", "lstm")[seed % 2], words=(2, 30, 900)[seed % 3]
    )
    mask = mask_of(ids, lengths, D, rate, seed)
    torch.manual_seed(seed)
    ours = encode_words(layer, table, ids, lengths, rate)
    plain = packed(layer, table(ids) * mask, lengths)[0]
    assert "Fused" in ours.grad_fn.name()
    assert_close(
        with_gradients(ours, layer, table.weight), with_gradients(plain, layer, table.weight)
    )


@pytest.mark.parametrize("rate", [0, 0.3])
def test_a_frozen_table_leaves_the_other_gradients_as_they_were(rate):
    layer, table, ids, lengths = example()
    found = []
    for is_trained in (True, False):
        torch.manual_seed(1)
        states = encode_words(layer, table.requires_grad_(is_trained), ids, lengths, rate)
        found.append(with_gradients(states, layer, table.weight)[-8:])
    assert_close(*found, tolerance=0)


def test_sharing_a_words_work_changes_no_bit_of_the_states():
    layer, table, ids, lengths = example()
    assert torch.equal(encode_words(layer, table, ids, lengths), layer(table(ids), lengths))


def test_dropout_drops_its_share_of_values_independently():
    ids, lengths = torch.ones(20, 200, dtype=torch.long), torch.full((20,), 200)
    mask, other = ((mask_of(ids, lengths, 100, 0.2, seed) == 0).float() for seed in (0, 1))
    assert mask.mean().item() == pytest.approx(0.2, abs=0.003)
    assert (mask.mean((0, 1)) - 0.2).abs().max() < 0.03
    for neighbour in (other, mask.roll(1, 0), mask.roll(1, 1), mask.roll(1, 2), mask.roll(16, 2)):
        assert (mask * neighbour).mean().item() == pytest.approx(0.04, abs=0.002)


def test_subclasses_and_hooks_are_called_in_the_usual_way():
    class Doubled(BiRNN):
        def forward(self, x, lengths):
            return 2 * super().forward(x, lengths)

    layer, table, ids, lengths = example()
    doubled = Doubled(10, 20)
    assert torch.equal(encode_words(doubled, table, ids, lengths), doubled(table(ids), lengths))
    table.register_forward_hook(lambda _, given, vectors: vectors.flip(1))
    assert torch.equal(encode_words(layer, table, ids, lengths), layer(table(ids), lengths))


@pytest.mark.parametrize("wrong", [-1, 12])
def test_an_id_outside_the_table_is_refused(wrong):
    layer, table, ids, lengths = example()
    ids[0, 0] = wrong
    with pytest.raises(IndexError):
        encode_words(layer, table, ids, lengths)
