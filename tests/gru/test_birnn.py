import copy
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numba import njit
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from rclib.gru.birnn import BiRNN, OneWayLSTM, ends
from rclib.gru.cpu import buffers, cells, kernels, simd
from rclib.gru.cpu import fused as layout
from rclib.gru.cpu import threads as threading
from rclib.gru.cuda.fused import kernels_for, worst_error

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
PATHS = [("gru", True), ("gru", False), ("lstm", True), ("lstm", False)]
SHAPES = [  # B, T, D, H
    (1, 1, 1, 1),
    (1, 9, 16, 16),  # a whole vector
    (5, 7, 15, 17),  # a little less, and a little more
    (13, 60, 33, 31),  # many chunks
    (140, 3, 4, 5),  # a batch that is wider than a chunk
    (7, 6, 100, 256),  # many blocks
]


@pytest.fixture(autouse=True)
def threads(monkeypatch):
    """Seeds each test and gives it one thread. If it asks for more, any batch uses them."""
    monkeypatch.setattr(threading, "LEAST_THREADED_WORK", 0)
    monkeypatch.setattr(layout, "FEWEST_TOKENS", 1)
    torch.manual_seed(0)
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield torch.set_num_threads
    torch.set_num_threads(before)


def example(B=9, T=30, D=10, H=20, cell="gru", fused=True):
    layer = BiRNN(D, H, cell)
    layer.fused = fused
    return layer, torch.randn(B, T, D, requires_grad=True), torch.randint(1, T + 1, (B,))


def packed(layer, x, lengths):
    """The states and the final states of torch's own bidirectional layer, with these weights."""
    one_way = layer.left_to_right
    stock = type(one_way)(
        one_way.input_size, one_way.hidden_size, batch_first=True, bidirectional=True
    )
    weights = dict(one_way.named_parameters())
    weights |= {f"{name}_reverse": value for name, value in layer.right_to_left.named_parameters()}
    inputs = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    states, final = torch.func.functional_call(stock, weights, (inputs,))
    final = final[0] if isinstance(stock, nn.LSTM) else final
    states, _ = pad_packed_sequence(states, batch_first=True, total_length=x.shape[1])
    return states, torch.cat(final.unbind(), dim=1)


def with_gradients(states, layer, x):
    """The states, and the gradients of a fixed mixture of them that includes the padding."""
    mixture = torch.randn(states.shape, generator=torch.Generator().manual_seed(1)).to(states)
    inputs = [tensor for tensor in (x, *layer.parameters()) if tensor.requires_grad]
    return [states.detach(), *torch.autograd.grad(states, inputs, mixture, retain_graph=True)]


def assert_close(ours, theirs, tolerance=1e-5):
    for a, b in zip(ours, theirs, strict=True):
        torch.testing.assert_close(
            a.cpu(), b.cpu(), rtol=0, atol=tolerance * max(1.0, b.abs().max().item())
        )


def assert_matches_packed(layer, x, lengths):
    assert_close(
        with_gradients(layer(x, lengths), layer, x),
        with_gradients(packed(layer, x, lengths)[0], layer, x),
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("cell", "fused"), PATHS)
def test_states_and_gradients_match_the_packed_layer(shape, cell, fused):
    assert_matches_packed(*example(*shape, cell, fused))


@pytest.mark.parametrize("seed", range(20))
def test_the_fused_path_matches_at_any_size_and_thread_count(seed, threads):
    threads(1 + seed % 5)
    B, T, D, H = np.random.default_rng(seed).integers(1, 40, 4).tolist()
    cell = "lstm" if seed % 2 else "gru"
    assert_matches_packed(*example(B, T, D, H, cell))


@pytest.mark.parametrize(("cell", "fused"), PATHS)
def test_padding_is_zero_and_ends_are_the_final_states(cell, fused):
    layer, x, lengths = example(cell=cell, fused=fused)
    states = layer(x, lengths)
    assert not states[torch.arange(x.shape[1]) >= lengths[:, None]].any()
    assert_close([ends(states, lengths)], [packed(layer, x, lengths)[1]])


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("shape", SHAPES[:5])
def test_a_one_way_lstm_matches_the_stock_one(shape, count, threads):
    threads(count)
    _, x, lengths = example(*shape)
    layer = OneWayLSTM(*shape[2:])
    is_real = torch.arange(x.shape[1]) < lengths[:, None]
    ours = layer(x, lengths)
    stock = nn.LSTM.forward(layer, x)[0] * is_real[:, :, None]
    assert layer.ran == "fused LSTM"
    assert_close(with_gradients(ours, layer, x), with_gradients(stock, layer, x))


@pytest.mark.slow
def test_importing_the_layer_loads_little():
    heavy = {"numba", "pandas", "pydantic", "cuda.bindings.nvrtc"}
    code = f"import sys, rclib.gru; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_only_float32_is_fused():
    layer, x, lengths = example()
    assert "Fused" in layer(x, lengths).grad_fn.name()
    assert layer.double()(x.double(), lengths).dtype == torch.float64
    assert "Fused" in BiRNN(10, 20, "lstm")(x, lengths).grad_fn.name()


def test_one_thread_and_two_give_the_same_bits(threads):
    layer, x, lengths = example()
    alone = with_gradients(layer(x, lengths), layer, x)
    threads(2)
    assert_close(with_gradients(layer(x, lengths), layer, x), alone, tolerance=0)


@pytest.mark.parametrize("count", [1, 3, 8])
def test_results_repeat_exactly_whatever_the_reused_memory_held(count, threads, monkeypatch):
    monkeypatch.setattr(buffers, "LEAST_KEPT", 1)
    threads(count)
    layer, x, lengths = example(B=17)
    first = [tensor.clone() for tensor in with_gradients(layer(x, lengths), layer, x)]
    with_gradients(layer(x * torch.nan, torch.full_like(lengths, x.shape[1])), layer, x)
    assert_close(with_gradients(layer(x, lengths), layer, x), first, tolerance=0)


def test_several_passes_can_be_alive_and_be_differentiated_twice(monkeypatch):
    monkeypatch.setattr(buffers, "LEAST_KEPT", 1)
    layer, x, lengths = example(D=20, H=10)
    ours = layer(layer(x, lengths), lengths) + layer(2 * x, lengths)
    theirs = (
        packed(layer, packed(layer, x, lengths)[0], lengths)[0] + packed(layer, 2 * x, lengths)[0]
    )
    for _ in range(2):
        assert_close(with_gradients(ours, layer, x), with_gradients(theirs, layer, x))
        layer(-x, lengths)


def test_callers_on_several_threads_do_not_disturb_each_other(threads, monkeypatch):
    monkeypatch.setattr(buffers, "LEAST_KEPT", 1)
    threads(2)
    cases = [example() for _ in range(8)]

    def run(case):
        layer, x, lengths = case
        return with_gradients(layer(x, lengths), layer, x)

    with ThreadPoolExecutor(4) as pool:
        for together, case in zip(list(pool.map(run, cases)), cases, strict=True):
            assert_close(together, run(case), tolerance=0)


def test_frozen_inputs_frozen_weights_and_strided_inputs():
    layer, x, lengths = example()
    assert_matches_packed(layer, x.detach(), lengths)
    assert_matches_packed(layer, x.transpose(0, 1).contiguous().transpose(0, 1), lengths)
    assert_matches_packed(layer.requires_grad_(False), x, lengths)


def test_prediction_keeps_no_tape_and_gives_the_same_states(monkeypatch):
    layer, x, lengths = example()
    expected = layer(x, lengths)
    forward = kernels.forward
    tapes = []

    def watched(*arguments):
        tapes.append(arguments[-1])
        forward(*arguments)

    monkeypatch.setattr(kernels, "forward", watched)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert torch.equal(layer(x, lengths), expected)
    assert [tape.size for tape in tapes] == [0] * 4


def test_saturated_gates_stay_accurate_and_nan_shows():
    layer, x, lengths = example()
    assert_close([layer(1e6 * x, lengths)], [packed(layer, 1e6 * x, lengths)[0]], tolerance=1e-4)
    assert layer(x * torch.nan, lengths)[:, 0].isnan().all()


def test_tanh_is_accurate():
    @njit
    def apply(rows):
        for i in range(len(rows)):
            simd.store(rows, i, 0, cells.tanh(simd.load(rows, i, 0)))

    x = np.linspace(-12, 12, 10_000 * simd.LANES, dtype=np.float32).reshape(-1, simd.LANES)
    expected = np.tanh(x.astype(np.float64))
    apply(x)
    assert np.abs(x - expected).max() < 1e-6


@pytest.mark.skipif(
    not torch.set_flush_denormal(False), reason="this processor cannot flush denormals"
)
def test_denormals_are_flushed_inside_the_layer_and_not_outside():
    layer, x, lengths = example()
    states = layer(x, lengths)
    states.backward(torch.full_like(states, 1e-39))
    assert not x.grad.any()
    assert (torch.tensor(1e-30) * 1e-9).item() > 0


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_gets_its_own_threads(threads):
    threads(2)
    layer, x, lengths = example(B=2, T=3)
    expected = layer(x, lengths).tolist()
    child = os.fork()
    if child == 0:
        signal.alarm(60)  # the failure to catch is a hang
        same = False
        try:
            same = layer(x, lengths).tolist() == expected
        finally:
            os._exit(0 if same else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_wrong_shapes_are_refused():
    layer, x, lengths = example(B=2, T=5)
    for wrong in ([0, 3], [3, 6], [3], [[3, 3]]):
        with pytest.raises(ValueError, match="lengths"):
            layer(x, torch.tensor(wrong))
    with pytest.raises(ValueError, match="shape"):
        layer(x[:, :, :3], lengths)
    with pytest.raises(ValueError, match="cell"):
        BiRNN(3, 4, "elman")


def test_a_block_is_lent_again_only_when_its_last_view_is_gone():
    buffers._blocks.clear()
    view = torch.from_numpy(buffers.borrow(1024, 1024)[:1])
    address = view.data_ptr()
    other = buffers.borrow(1024, 1024)
    assert other.ctypes.data != address
    del view
    assert buffers.borrow(1000, 1000).ctypes.data == address


def test_a_kept_workspace_holds_no_lent_block(monkeypatch):
    monkeypatch.setattr(buffers, "LEAST_KEPT", 1)
    buffers._blocks.clear()
    layer, x, lengths = example(D=77, H=55)
    layer(x, lengths).sum().backward()
    x.grad = None
    assert buffers._blocks and all(loan() is None for _, loan in buffers._blocks)


def test_growing_batches_do_not_pile_up_blocks():
    buffers._blocks.clear()
    for rows in (300, 600, 1200, 2400):
        buffers.borrow(rows, 1024)
    assert len(buffers._blocks) == 1


@pytest.fixture
def full_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("H", range(16, 129, 16))
def test_the_kernel_runs_on_the_card_and_matches_float64(H):
    layer, x, lengths = example(H=H)
    layer.cuda()(x.cuda(), lengths.cuda())
    assert "kernel" in layer.ran
    loaded = kernels_for(H, layer.left_to_right.bias_ih_l0.device)
    assert worst_error(loaded, (300, 1, 2, 299, 17, 150)) < 1e-5


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_cuda_matches_the_cpu(cell, full_precision):
    layer, x, lengths = example(cell=cell)
    moved = copy.deepcopy(layer).cuda()
    y = x.detach().cuda().requires_grad_()
    expected = with_gradients(layer(x, lengths), layer, x)
    assert_close(with_gradients(moved(y, lengths.cuda()), moved, y), expected, tolerance=1e-4)


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("H", [32, 20], ids=["kernel", "cuDNN"])
def test_a_cuda_graph_replays_with_new_inputs_and_lengths(H, full_precision):
    layer, x, lengths = example(H=H)
    moved = copy.deepcopy(layer).cuda()
    sample = (
        torch.zeros(x.shape, device="cuda", requires_grad=True),
        torch.ones_like(lengths, device="cuda"),
    )
    graphed = torch.cuda.make_graphed_callables(moved, sample)
    y = x.detach().cuda().requires_grad_()
    expected = with_gradients(layer(x, lengths), layer, x)
    assert_close(with_gradients(graphed(y, lengths.cuda()), moved, y), expected, tolerance=1e-4)
