"""The CUDA source, run on the CPU through the real `BiRNN`, autograd function and arguments."""

import copy
import ctypes
import itertools
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from rclib.gru import BiRNN, birnn
from rclib.gru.cpu import ops
from rclib.gru.cuda import driver, fused
from rclib.gru.cuda.plan import SIZES, make_plan
from tests.gru.test_birnn import assert_close, packed, with_gradients
from tests.training.helpers import assert_same_training, started, trained

pytestmark = pytest.mark.emulated
KERNEL = "rclib's CUDA GRU kernel"
CPU = torch.device("cpu")
SHARED_LIMITS = {"sm_75": 64 * 1024, "sm_80": 163 * 1024, "sm_86": 99 * 1024, "sm_90": 227 * 1024}
TIMINGS = fused.timings


def require(present, what):
    if present:
        return
    if os.environ.get("RCLIB_REQUIRE_CUDA_TOOLS"):
        pytest.fail(f"needs {what}")
    pytest.skip(f"needs {what}")


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    require(sys.platform == "linux" and shutil.which("g++"), "Linux and g++")

    @cache
    def build(source, macros):
        folder = tmp_path_factory.mktemp("emulated")
        (folder / "kernels.cu").write_text(source)
        flags = [
            "-std=c++17",
            "-O2",
            "-shared",
            "-fPIC",
            "-fno-strict-aliasing",
            f'-DSOURCE="{folder}/kernels.cu"',
        ]
        flags += [f"-D{name}={value}" for name, value in macros]
        subprocess.run(
            ["g++", *flags, Path(__file__).with_name("on_cpu.cpp"), "-o", folder / "gru.so"],
            check=True,
        )
        launch = ctypes.CDLL(folder / "gru.so").launch
        launch.argtypes = [ctypes.c_char_p] + [ctypes.c_int] * 4 + [ctypes.c_void_p]
        launch.restype = ctypes.c_bool
        return launch

    return build


@pytest.fixture
def card(build, monkeypatch):
    """Makes the CPU pass for a card, on which unset memory is NaN, and our kernels beat cuDNN."""

    class Emulated(driver.Kernels):
        loads = 0
        shared_limit = SHARED_LIMITS["sm_90"]
        mistake = None  # a piece of a source, and what to put in its place

        def __init__(self, H, device, half=False):
            Emulated.loads += 1
            plan = make_plan(H, half, self.shared_limit)
            self.H = H
            self.device = device
            self.half = half
            self.plan = plan
            source = plan.source.read_text()
            if self.mistake:
                source = source.replace(*self.mistake)
            macros = plan.macros | {"BLOCK_SIZE": plan.threads, "SHARED_BYTES": plan.shared_bytes}
            self.run = build(source, tuple(macros.items()))

        def _enqueue(self, name, grid, block, shared, parameters):
            assert (grid[2], *block[1:]) == (1, 1, 1)
            assert self.run(name.encode(), *grid[:2], block[0], shared, parameters)

    monkeypatch.setattr(fused, "Kernels", Emulated)
    monkeypatch.setattr(fused, "_checked", {})
    monkeypatch.setattr(fused, "timings", lambda candidates: list(range(len(candidates) + 1)))
    monkeypatch.setattr(birnn, "_is_on_card", lambda x: True)
    monkeypatch.setattr(ops, "suits_cpu_kernels", lambda x: False)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setattr(
        torch.Tensor, "new_empty", lambda self, *size: self.new_full(size, torch.nan)
    )
    torch.manual_seed(0)
    return Emulated


def example(H, lengths, T):
    return BiRNN(7, H), torch.randn(len(lengths), T, 7, requires_grad=True), torch.tensor(lengths)


def in_float64(layer, x):
    return copy.deepcopy(layer).double(), x.detach().double().requires_grad_(x.requires_grad)


def assert_matches_float64(layer, x, lengths):
    exact, y = in_float64(layer, x)
    ours = with_gradients(layer(x, lengths), layer, x)
    theirs = with_gradients(packed(exact, y, lengths)[0], exact, y)
    assert_close([tensor.double() for tensor in ours], theirs, tolerance=2e-6)


@pytest.mark.parametrize(
    ("H", "lengths", "T"),
    [
        (16, [1], 1),
        (16, [40, 1, 2, 17, 39], 40),
        (16, [1, 1], 4),
        (48, [3, 1, 6], 9),
        (128, [5, 1, 2], 5),
    ],
)
def test_states_and_every_gradient_match_torch(card, H, lengths, T):
    layer, x, lengths = example(H, lengths, T)
    assert_matches_float64(layer, x, lengths)
    assert layer.ran == KERNEL and card.loads == 1


def errors(kernels, layer, x, lengths, pull=1.0):
    """Relative to float64: of each row's states and gradient, and of each weight's gradient."""
    exact, y = in_float64(layer, x)
    ours = fused.fused_gru(kernels, x, lengths, layer.left_to_right, layer.right_to_left)
    theirs = packed(exact, y, lengths)[0]
    pull = pull * torch.randn(ours.shape)
    d_x, *found = torch.autograd.grad(ours, [x, *layer.parameters()], pull)
    d_y, *wanted = torch.autograd.grad(theirs, [y, *exact.parameters()], pull.double())
    pairs = zip([*ours, *d_x, *found], [*theirs, *d_y, *wanted], strict=True)
    return torch.stack([(a - b).norm() / b.norm() for a, b in pairs])


def assert_tiled_kernels_match_float64(card, H, half, lengths):
    kernels = card(H, CPU, half)
    worst = errors(kernels, *example(H, lengths, max(lengths) + 1)).max()
    assert kernels.plan.source.name == "tiled.cu"
    assert worst < (5e-4 if half else 2e-6)


@pytest.mark.parametrize(
    ("H", "half", "architecture", "lengths"),
    [
        (16, True, "sm_90", [40, 1, 2, 9, 10]),
        (128, True, "sm_90", [4, 1, 2]),
        (144, False, "sm_75", [11, 1]),
        (208, True, "sm_86", [4, 2]),
        (256, True, "sm_90", [4, 1]),
        (256, False, "sm_90", [4, 1]),
    ],
)
def test_the_tiled_kernels_match_torch(card, H, half, architecture, lengths):
    card.shared_limit = SHARED_LIMITS[architecture]
    assert_tiled_kernels_match_float64(card, H, half, lengths)


@pytest.mark.slow
@pytest.mark.parametrize("H", SIZES)
def test_every_size_matches_torch_with_tf32(card, H):
    card.shared_limit = SHARED_LIMITS["sm_80"]
    assert_tiled_kernels_match_float64(card, H, True, [3, 2])


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_gradients_beyond_the_range_of_float16_keep_their_precision(card, size):
    pull = torch.tensor([size, 1, 1 / size])[:, None, None]
    assert errors(card(48, CPU, True), *example(48, [6, 6, 6], 6), pull).max() < 5e-4


def test_a_gradient_keeps_its_precision_as_it_fades_along_a_row(card):
    layer, x, lengths = example(16, [60], 60)
    exact, y = in_float64(layer, x)
    ours = fused.fused_gru(
        card(16, CPU, True), x, lengths, layer.left_to_right, layer.right_to_left
    )
    (found,) = torch.autograd.grad(ours[0, -1, :16].sum(), x)
    (wanted,) = torch.autograd.grad(packed(exact, y, lengths)[0][0, -1, :16].sum(), y)
    assert wanted[0, 0].norm() < 1e-9
    assert ((found - wanted).norm(dim=2) / wanted.norm(dim=2)).max() < 5e-3


def test_weights_beyond_the_range_of_float16_keep_their_precision(card):
    layer, x, lengths = example(48, [6, 3], 6)
    with torch.no_grad():
        layer.left_to_right.weight_hh_l0[5] *= 1e8
        layer.left_to_right.weight_hh_l0[6] = 0
        layer.left_to_right.weight_hh_l0[50, 3] = 1e6
        layer.right_to_left.weight_hh_l0.mul_(1e-10)
        layer.right_to_left.bias_hh_l0.zero_()  # so r's gradient comes from those weights alone
    kernels = card(48, CPU, True)
    assert errors(kernels, layer, x, lengths).max() < 5e-4

    bias = layer.right_to_left.bias_ih_l0
    (found,) = torch.autograd.grad(
        fused.fused_gru(kernels, x, lengths, *layer.children()).sum(), bias
    )
    (wanted,) = torch.autograd.grad(packed(layer, x, lengths)[0].sum(), bias)
    assert (found[:48] - wanted[:48]).norm() < 1e-3 * wanted[:48].norm()


@pytest.mark.parametrize("value", [torch.inf, torch.nan])
def test_what_is_not_finite_stays_so_in_float16(card, value):
    layer, x, lengths = example(48, [3], 3)
    kernels = card(48, CPU, True)
    pull = torch.zeros(1, 3, 96)
    pull[0, 2, 0] = value
    (d_x,) = torch.autograd.grad(fused.fused_gru(kernels, x, lengths, *layer.children()), x, pull)
    assert not d_x.isfinite().any()
    layer.left_to_right.weight_hh_l0.data[0, 0] = value
    assert fused.fused_gru(kernels, x, lengths, *layer.children())[0, 2, :48].isnan().all()


def test_float16_follows_the_tf32_setting(card, capsys):
    layer, x, lengths = example(16, [3, 5], 5)
    with fused.tf32(True):
        assert fused.kernels_for(16, CPU).half
        rounded = layer(x, lengths)
        with torch.no_grad():
            assert torch.equal(layer(x, lengths), rounded)
    with fused.tf32(False):
        assert not fused.kernels_for(16, CPU).half
        assert_matches_float64(layer, x, lengths)
        assert 1e-6 < (layer(x, lengths) - rounded).abs().max() < 1e-3
    assert not capsys.readouterr().err


def test_a_card_without_tf32_gets_float32(card, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
    with fused.tf32(True):
        assert not fused.kernels_for(16, CPU).half


def test_the_layer_takes_256_units_to_the_kernel(card, capsys):
    layer, x, lengths = example(256, [2], 2)
    assert_matches_float64(layer, x, lengths)
    assert layer.ran == KERNEL and not capsys.readouterr().err


class Clock:
    """A card's time. Work is queued, and its seconds pass only when the host waits for it."""

    def __init__(self, monkeypatch, **seconds):
        self.now = 0.0
        self.queued = 0.0
        self.calls = []
        self.seconds = {
            path: itertools.chain(each, itertools.repeat(each[-1]))
            for path, each in seconds.items()
        }
        fused_gru = fused.fused_gru
        stock_rnn = fused.stock_rnn

        def ours(kernels, x, *rest):
            self.queue("half" if kernels.half else "float32", x)
            return fused_gru(kernels, x, *rest)

        def stock(x, *rest):
            self.queue("stock", x)
            return stock_rnn(x, *rest)

        monkeypatch.setattr(fused, "timings", TIMINGS)
        monkeypatch.setattr(fused, "TIMED_SHAPE", (1, 2, 3))
        monkeypatch.setattr(fused, "fused_gru", ours)
        monkeypatch.setattr(fused, "stock_rnn", stock)
        monkeypatch.setattr(fused, "time", self)
        monkeypatch.setattr(torch.cuda, "synchronize", self.synchronize)

    def queue(self, path, x):
        if x.shape == fused.TIMED_SHAPE:
            self.calls.append((path, torch.backends.cudnn.allow_tf32))
            self.queued += next(self.seconds[path])

    def synchronize(self, device):
        self.now += self.queued
        self.queued = 0.0

    def perf_counter(self):
        return self.now


@pytest.mark.parametrize(
    ("seconds", "half"),
    [
        ({"half": [1], "float32": [2], "stock": [3]}, True),
        ({"half": [2], "float32": [1], "stock": [3]}, False),
        ({"half": [1], "float32": [3], "stock": [2]}, True),
        ({"half": [50, 9, 1, 9], "float32": [2], "stock": [0, 3]}, True),
    ],
    ids=["float16", "float32", "cuDNN second", "not the first call or a disturbed round"],
)
def test_the_fastest_kernel_is_kept(card, seconds, half, monkeypatch, capsys):
    clock = Clock(monkeypatch, **seconds)
    with fused.tf32(True):
        assert fused.kernels_for(16, CPU).half == half
    one_round = [("half", True), ("float32", True), ("stock", True)]
    assert clock.calls == one_round * (1 + fused.TIMED_ROUNDS)
    assert not capsys.readouterr().err


def test_cudnn_is_kept_if_it_is_faster_and_that_is_said_once(card, monkeypatch, capsys):
    Clock(monkeypatch, float32=[0.003], stock=[0.002])
    layer, x, lengths = example(16, [3, 5], 5)
    layer(x, lengths)
    layer(x, lengths)
    (line,) = capsys.readouterr().err.splitlines()
    assert "Using cuDNN, which is faster" in line and "2.0 ms against 3.0" in line
    assert layer.ran != KERNEL


def test_a_card_too_full_for_the_timing_still_gets_the_kernel(card, monkeypatch, capsys):
    def fail(candidates):
        raise torch.OutOfMemoryError("no room")

    monkeypatch.setattr(fused, "timings", fail)
    assert fused.kernels_for(16, CPU)
    assert "no room" in capsys.readouterr().err


def test_nothing_is_checked_or_timed_during_a_capture(card, monkeypatch):
    clock = Clock(monkeypatch, float32=[1], stock=[2])
    with monkeypatch.context() as capturing:
        capturing.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
        assert fused.kernels_for(16, torch.device("cuda", 0)) is None
    assert card.loads == 0 and not clock.calls and not fused._checked


def test_frozen_and_strided_inputs_and_narrow_lengths(card):
    layer, x, lengths = example(16, [3, 5], 5)
    assert_matches_float64(layer, x.detach(), lengths.int())
    assert_matches_float64(
        layer.requires_grad_(False), x.transpose(0, 1).contiguous().transpose(0, 1), lengths
    )


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_check_can_come_in_a_prediction_and_leaves_no_trace(card, mode, monkeypatch, capsys):
    clock = Clock(monkeypatch, float32=[1], stock=[2])
    layer, x, lengths = example(16, [3, 5], 5)
    random = torch.get_rng_state()
    rounding = torch.backends.cudnn.allow_tf32
    with mode():
        states = layer(x, lengths)
    assert layer.ran == KERNEL and clock.calls and not capsys.readouterr().err
    assert torch.equal(torch.get_rng_state(), random)
    assert torch.backends.cudnn.allow_tf32 == rounding
    assert torch.equal(states, layer(x, lengths))


@pytest.mark.skipif(
    not hasattr(torch.backends, "fp32_precision"), reason="this torch has one set of TF32 switches"
)
def test_a_precision_set_with_torchs_newer_switches_is_overridden_and_put_back(card, monkeypatch):
    switches = torch.backends.cuda.matmul, torch.backends.cudnn.rnn
    for switch, precision in zip(switches, ("tf32", "ieee"), strict=True):
        monkeypatch.setattr(switch, "fp32_precision", precision)
    for allowed in (False, True):
        with fused.tf32(allowed):
            assert [switch.fp32_precision == "tf32" for switch in switches] == [allowed, allowed]
    assert fused.kernels_for(16, CPU).half
    assert [switch.fp32_precision for switch in switches] == ["tf32", "ieee"]
    with fused.tf32(True):
        torch.backends.cuda.matmul.fp32_precision = "ieee"
        assert not fused.kernels_for(16, CPU).half


def test_under_autocast_the_recurrence_stays_in_float32(card):
    layer, x, lengths = example(16, [3, 5], 5)
    with torch.autocast("cpu", torch.bfloat16):
        states = layer(x, lengths)
    assert layer.ran == KERNEL and states.dtype == torch.float32
    assert_close(
        with_gradients(states, layer, x),
        with_gradients(layer(x, lengths), layer, x),
        tolerance=0.03,
    )


@pytest.mark.parametrize("tf32", [False, True])
def test_wrong_lengths_stay_within_the_row_and_wrong_shapes_are_refused(card, tf32):
    layer, x, _ = example(16, [1, 1], 5)
    with fused.tf32(tf32):
        assert torch.equal(layer(x, torch.tensor([0, 2**40])), layer(x, torch.tensor([1, 5])))
    with pytest.raises(ValueError, match="lengths"):
        layer(x, torch.tensor([3]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("b_in + r * hn", "b_in + z * hn"),
        ("next_n;\n        __syncthreads();", "next_n;"),
        ("sum_n += d_last", "0"),
    ],
    ids=["a gate", "a barrier", "a gradient"],
)
def test_a_wrong_kernel_is_found_out_once_and_not_used(card, right, wrong, capsys):
    card.mistake = right, wrong
    layer, x, lengths = example(32, [3, 5], 5)
    layer(x, lengths)
    layer(x, lengths)
    (line,) = capsys.readouterr().err.splitlines()
    assert "Using cuDNN" in line and "differs" in line and layer.ran != KERNEL


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("__syncwarp();", ""),
        ("__syncthreads();\n\n        const int ahead", "const int ahead"),
        ("shares[step & 1]", "shares[0]"),
        ("i / 4 * 2 + i % 2", "i / 4 + i % 2 * 2"),
        ("sum * scale.undo", "sum * scale.undo * 1.02f"),
    ],
    ids=["a warp's barrier", "a block's barrier", "one buffer", "the layout", "2% of a gradient"],
)
def test_a_wrong_tf32_kernel_gives_way_to_the_float32_one(card, right, wrong, capsys):
    card.mistake = right, wrong
    with fused.tf32(True):
        assert not fused.kernels_for(48, CPU).half
    (line,) = capsys.readouterr().err.splitlines()
    assert "without the TF32 form" in line and "differs" in line


@pytest.mark.parametrize("tf32", [False, True])
@pytest.mark.parametrize(
    ("error", "said"),
    [(ImportError("no module"), "`cuda` extra"), (RuntimeError("too old\nby far"), "too old")],
)
def test_a_kernel_that_cannot_be_had_is_one_line(card, error, said, tf32, monkeypatch, capsys):
    def fail(*_):
        raise error

    monkeypatch.setattr(card, "__init__", fail)
    layer, x, lengths = example(16, [3, 5], 5)
    with fused.tf32(tf32):
        assert_close([layer(x, lengths)], [packed(layer, x, lengths)[0]])
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line


def test_what_the_kernel_does_not_cover_goes_quietly_to_torch(card, capsys):
    off = BiRNN(7, 16)
    off.fused = False
    for layer in (BiRNN(7, 20), BiRNN(7, 272), BiRNN(7, 16, "lstm"), BiRNN(7, 16).double(), off):
        layer(torch.randn(2, 3, 7).to(layer.left_to_right.bias_ih_l0), torch.tensor([3, 1]))
    assert card.loads == 0 and not capsys.readouterr().err


@pytest.mark.slow
def test_whole_updates_match_the_stock_layers(card):
    start = started(hidden_size=16, group_by_passage=True, optimizer="adam", learning_rate=0.002)
    ours = trained(start, start.plans[:3])
    start.reader.module.passage_rnn.fused = False
    start.reader.module.question_rnn.fused = False
    assert_same_training(ours, trained(start, start.plans[:3]), start)
    assert ours.reader.module.passage_rnn.ran == ours.reader.module.question_rnn.ran == KERNEL


@pytest.mark.parametrize(
    ("capability", "chosen"),
    [((10, 3), "sm_100"), ((12, 1), "sm_120"), ((8, 6), "sm_86"), ((11, 0), "sm_110")],
)
def test_a_card_that_nvrtc_does_not_know_gets_its_familys_code(capability, chosen):
    assert driver.architecture(capability, [75, 80, 86, 89, 90, 100, 120]) == chosen


@pytest.fixture
def nvrtc():
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        require(False, f"cuda-bindings and NVRTC ({error})")
    return nvrtc


@pytest.mark.parametrize(
    ("H", "half", "architecture"),
    [
        (16, False, "sm_75"),
        (128, False, "sm_80"),
        (128, False, "sm_90"),
        (128, True, "sm_90"),
        (208, True, "sm_86"),
        (256, False, "sm_75"),
        (256, True, "sm_80"),
        (256, True, "sm_90"),
    ],
)
def test_nvrtc_compiles_it_within_the_cards_limits(nvrtc, H, half, architecture):
    plan = make_plan(H, half, SHARED_LIMITS[architecture])
    flags = [f"--gpu-architecture={architecture}", "--ptxas-options=-v"]
    if nvrtc.nvrtcVersion()[1:] >= (12, 9):
        flags.append("--no-cache")  # or ptxas may not run, and so say nothing
    code, log = driver.compile_with_log(plan, flags)
    assert code.startswith(b"\x7fELF") and all(name.encode() in code for name in plan.names)

    def most(what):
        return max(int(number) for number in re.findall(rf"(\d+) {what}", log))

    assert most("registers") * plan.threads <= 65536
    assert most("bytes smem") + plan.shared_bytes <= SHARED_LIMITS[architecture]
    assert most("bytes stack frame") <= 64  # a few numbers may spill, but not the weights


def test_the_driver_is_asked_for_the_shared_memory_that_a_launch_takes(nvrtc, monkeypatch):
    from cuda.bindings import driver as bindings

    allowed = {}
    taken = {}

    def succeed(name, result=lambda *arguments: None):
        monkeypatch.setattr(
            bindings, name, lambda *arguments: (bindings.CUresult.CUDA_SUCCESS, result(*arguments))
        )

    for name in (
        "Init",
        "DeviceGet",
        "DevicePrimaryCtxRetain",
        "CtxPushCurrent",
        "CtxPopCurrent",
        "ModuleLoadData",
    ):
        succeed(f"cu{name}")
    succeed("cuDeviceGetAttribute", lambda attribute, card: SHARED_LIMITS["sm_86"])
    succeed("cuModuleGetFunction", lambda module, name: name.decode())
    succeed(
        "cuFuncSetAttribute", lambda function, attribute, size: allowed.update({function: size})
    )
    succeed("cuLaunchKernel", lambda function, *arguments: taken.update({function: arguments[6]}))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 6))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: SimpleNamespace(cuda_stream=0))

    kernels = driver.Kernels(256, torch.device("cuda", 0), half=True)
    for name in kernels.plan.names:
        kernels.launch(name, 1)
    assert allowed == {"gru_forward": 80 * 1024, "gru_backward": 80 * 1024}
    assert taken == allowed | {"gru_pack": 0}


def test_nvrtc_says_why_it_cannot(nvrtc):
    with pytest.raises(RuntimeError, match="architecture"):
        driver.compile_source(make_plan(16, False, SHARED_LIMITS["sm_75"]), "sm_11")
