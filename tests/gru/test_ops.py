"""The CPU's quick operations against their plain forms."""

import pytest
import torch

from rclib.gru import additive, bmm
from tests.gru.test_birnn import assert_close, threads  # noqa: F401 (a fixture)


def with_gradients(result, inputs):
    pull = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
    return [result.detach(), *torch.autograd.grad(result, inputs, pull)]


@pytest.mark.parametrize(("T", "m"), [(1, 16), (9, 48), (9, 5)])
@pytest.mark.parametrize("passage", [None, [2, 0, 2, 2]])
@pytest.mark.parametrize("count", [1, 2])
def test_additive_attention_is_the_plain_one(T, m, passage, count):
    torch.set_num_threads(count)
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


@pytest.mark.parametrize("seed", range(12))
def test_the_products_of_attention_are_torchs(seed):
    torch.set_num_threads(1 + seed % 3)
    P, K, T = torch.randint(1, 12, (3,), generator=torch.Generator().manual_seed(seed)).tolist()
    h = (16, 48, 20)[seed // 4]
    inputs = q, p = (
        torch.randn(P, K, h, requires_grad=True),
        torch.randn(P, T + 1, h, requires_grad=True),
    )

    def attend(product):
        relevances = product(q, p.mT)
        padding = torch.arange(T + 1) == T
        output = product(relevances.masked_fill(padding, -torch.inf).softmax(2), p)
        return relevances.grad_fn.name() + output.grad_fn.name(), with_gradients(output, inputs)

    names, ours = attend(bmm)
    assert_close(ours, attend(torch.bmm)[1])
    assert (names == "DotProductsBackwardWeightedSumsBackward") == (h % 16 == 0)


def test_a_product_of_the_wrong_shapes_is_refused():
    for shape in ((3, 5, 16), (2, 4, 16)):
        with pytest.raises(RuntimeError):
            bmm(torch.zeros(2, 1, 5), torch.zeros(shape))
