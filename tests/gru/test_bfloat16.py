"""Training in bfloat16. Without its two instructions, the same kernels run with software ones."""

import numpy as np
import pytest
import torch
from numba import njit

from rclib import Study
from rclib.gru import encode_words
from rclib.gru.cpu import matrices, precision
from rclib.util.optimizers import orthogonalised
from tests.gru.test_birnn import threads, with_gradients  # noqa: F401 (a fixture)
from tests.gru.test_words import example


def padded(values):
    matrix = matrices.new_matrix(*values.shape)[:, : values.shape[1]]
    matrix[:] = values.numpy()
    return matrix


@njit
def products(a, b, c, weight_panels, sum_panels, spare, a_times_b, a_t_times_c):
    matrices.pack(b, weight_panels)
    matrices.multiply(a, weight_panels, a_times_b, np.bool_(False), spare, matrices.span(a[:0]))
    matrices.add_outer_products(a, c, a_t_times_c, sum_panels, spare)


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_a_product_rounds_its_operands_as_torch_does_and_not_its_sums(seed, bfloat16):
    M, K, N = np.random.default_rng(seed).integers(2, 100, 3).tolist()
    a, b, c = torch.randn(M, K), torch.randn(K, N), torch.randn(M, N)
    panels = matrices.new_panels(K, N, bfloat16), matrices.new_panels(M, N, bfloat16)
    results = padded(torch.ones(M, N)), padded(torch.ones(K, N))
    products(padded(a), padded(b), padded(c), *panels, matrices.new_matrix(M, K), *results)
    a, b, c = (x.to(torch.bfloat16 if bfloat16 else torch.float32).double() for x in (a, b, c))
    np.testing.assert_allclose(results[0], a @ b, atol=2e-5)
    np.testing.assert_allclose(results[1], 1 + a.T @ c, atol=2e-5)


def test_a_product_reads_nothing_past_the_end_of_a_row():
    """The row is an odd number of vectors, and pairs are made from two at a time."""
    a = padded(torch.ones(2, 80))
    a[:, 48:] = np.nan
    b = padded(torch.ones(48, 16))
    spare = matrices.new_matrix(2, 80)
    panels = matrices.new_panels(48, 16, True)
    precision._repeat_product(a[:, :48], b, padded(torch.ones(2, 16)), panels, spare)
    assert not np.isnan(spare).any()


@pytest.mark.parametrize("rate", [0, 0.2])
@pytest.mark.parametrize("cell", ["gru", "lstm"])
@pytest.mark.parametrize("shape", [(3, 5, 15, 17), (140, 3, 4, 5), (4, 700, 100, 64)])
def test_states_and_gradients_are_within_one_percent_of_float32s(shape, cell, rate):
    layer, table, ids, lengths = example(*shape, cell, words=200)
    found = []
    for layer.trains_in_bfloat16 in (True, False):
        torch.manual_seed(1)
        found.append(
            with_gradients(encode_words(layer, table, ids, lengths, rate), layer, table.weight)
        )
    errors = [(ours - exact).norm() / exact.norm() for ours, exact in zip(*found, strict=True)]
    assert 1e-4 < max(errors) < 0.01


def test_scoring_is_in_float32():
    layer, table, ids, lengths = example()
    exact = layer(table(ids), lengths)
    layer.trains_in_bfloat16 = True
    assert not torch.equal(layer(table(ids), lengths), exact)
    with torch.no_grad():
        assert torch.equal(layer(table(ids), lengths), exact)
    assert torch.equal(layer.eval()(table(ids), lengths), exact)


def test_muons_steps_in_bfloat16_point_the_same_way():
    gradients = torch.randn(3, 40, 24)
    ours, exact = (
        orthogonalised(gradients, torch.bfloat16),
        orthogonalised(gradients, torch.float32),
    )
    assert ours.dtype == torch.float32 and 0 < (ours - exact).norm() < 0.1 * exact.norm()


@pytest.mark.parametrize(
    ("has_it", "rate", "pays"), [(True, 2, True), (True, 1, False), (False, 2, False)]
)
def test_it_is_used_only_where_it_is_the_faster(has_it, rate, pays, monkeypatch):
    assert precision.product_rate(bfloat16=True) > 0  # which checks the product
    monkeypatch.setattr(precision, "HAS_BFLOAT16", has_it)
    monkeypatch.setattr(precision, "product_rate", lambda bfloat16: rate if bfloat16 else 1)
    assert precision.bfloat16_pays.__wrapped__() == pays


def test_a_run_says_which_precision_it_had_and_a_parameter_turns_it_off(monkeypatch):
    monkeypatch.setattr(precision, "HAS_BFLOAT16", True)
    monkeypatch.setattr(precision, "bfloat16_pays", lambda: True)
    study = Study(
        "demo", demo_passages=40, hidden_size=16, epochs=2, optimizer="muon", device="cpu"
    )
    default, exact = study.run("stanford_reader"), study.run("stanford_reader", bfloat16=False)
    assert default.record.path == "CPU, fused GRU, bfloat16 for the recurrent layers and Muon"
    assert exact.record.path == "CPU, fused GRU, float32"
    assert not default.history.train_loss.equals(exact.history.train_loss)
    np.testing.assert_allclose(default.history.train_loss, exact.history.train_loss, rtol=0.02)
