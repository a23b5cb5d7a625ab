"""The CPU's quick operations against their plain forms."""

import pytest
import torch

from rclib.gru import additive
from tests.gru.test_birnn import assert_close


def with_gradients(result, inputs):
    pull = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
    return [result.detach(), *torch.autograd.grad(result, inputs, pull)]


@pytest.mark.parametrize(("T", "m"), [(1, 16), (9, 48), (9, 5)])
@pytest.mark.parametrize("passage", [None, [2, 0, 2, 2]])
def test_additive_attention_is_the_plain_one(T, m, passage):
    torch.manual_seed(0)
    shapes = (3, m, T), (4, m) if passage else (3, 2, m), (m,)
    inputs = strided, queries, w = [torch.randn(shape, requires_grad=True) for shape in shapes]
    ours = additive(3 * strided.mT, queries, w, passage and torch.tensor(passage))
    keys = 3 * strided.mT
    plain = ((keys[passage] if passage else keys[:, None]) + queries.unsqueeze(-2)).tanh() @ w
    assert_close(with_gradients(ours, inputs), with_gradients(plain, inputs))
    assert not passage or ("Additive" in ours.grad_fn.name()) == (m % 16 == 0)


@pytest.mark.parametrize("passage", [[0, 3], [-1, 0], [0]])
def test_additive_attention_refuses_passages_that_are_not_there(passage):
    with pytest.raises(ValueError, match="do not fit"):
        additive(torch.zeros(3, 4, 16), torch.zeros(2, 16), torch.zeros(16), torch.tensor(passage))
