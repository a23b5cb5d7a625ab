"""The CUDA source, run on the CPU through the real `BiRNN`, autograd function and packing of arguments."""

import copy
import ctypes
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import torch

from rclib.gru import BiRNN, birnn
from rclib.gru.cuda import driver, fused
from tests.gru.test_birnn import assert_close, packed, with_gradients
from tests.training.test_steps import assert_same_training, started, trained

pytestmark = pytest.mark.emulated
KERNEL = "rclib's CUDA GRU kernel"


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("RCLIB_REQUIRE_CUDA_TOOLS") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    require(sys.platform == "linux" and shutil.which("g++"), "Linux and g++")

    @cache
    def build(H, source):
        folder = tmp_path_factory.mktemp("emulated")
        (folder / "gru.cu").write_text(source)
        flags = ["-std=c++17", "-shared", "-fPIC", "-fno-strict-aliasing", f"-DH={H}", f"-I{folder}"]
        subprocess.run(["g++", *flags, Path(__file__).with_name("on_cpu.cpp"), "-o", folder / "gru.so"], check=True)
        launch = ctypes.CDLL(folder / "gru.so").launch
        launch.argtypes, launch.restype = [ctypes.c_char_p, *[ctypes.c_int] * 3, ctypes.c_void_p], ctypes.c_bool
        return launch

    return build


@pytest.fixture
def card(build, monkeypatch):
    """Makes the CPU pass for a card, on which unset memory is NaN."""

    class Emulated(driver.Kernels):
        source, loads = driver.SOURCE.read_text(), 0

        def __init__(self, H, device):
            Emulated.loads += 1
            self.H, self.device, self.run = H, device, build(H, self.source)

        def _enqueue(self, name, grid, block, parameters):
            assert (grid[2], *block[1:]) == (1, 1, 1)
            assert self.run(name.encode(), *grid[:2], block[0], parameters)

    monkeypatch.setattr(fused, "Kernels", Emulated)
    monkeypatch.setattr(fused, "_checked", {})
    monkeypatch.setattr(birnn, "_is_on_card", lambda x: True)
    monkeypatch.setattr(torch.Tensor, "new_empty", lambda self, *size: self.new_full(size, torch.nan))
    torch.manual_seed(0)
    return Emulated


def example(H, lengths, T):
    return BiRNN(7, H), torch.randn(len(lengths), T, 7, requires_grad=True), torch.tensor(lengths)


def assert_matches_float64(layer, x, lengths):
    exact, y = copy.deepcopy(layer).double(), x.detach().double().requires_grad_(x.requires_grad)
    states = layer(x, lengths)
    pull = torch.randn(states.shape)
    ours, theirs = (
        [out, *torch.autograd.grad(out, [t for t in (given, *rnn.parameters()) if t.requires_grad], pull.to(out))]
        for out, given, rnn in ((states, x, layer), (packed(exact, y, lengths)[0], y, exact))
    )
    assert_close([tensor.double() for tensor in ours], theirs, tolerance=2e-6)


@pytest.mark.parametrize(
    ("H", "lengths", "T"),
    [(16, [1], 1), (16, [40, 1, 2, 17, 39], 40), (16, [1, 1], 4), (48, [3, 1, 6], 9), (128, [5, 1, 2], 5)],
)
def test_states_and_every_gradient_match_torch(card, H, lengths, T):
    layer, x, lengths = example(H, lengths, T)
    assert_matches_float64(layer, x, lengths)
    assert layer.ran == KERNEL and card.loads == 1


def test_frozen_and_strided_inputs_and_narrow_lengths(card):
    layer, x, lengths = example(16, [3, 5], 5)
    assert_matches_float64(layer, x.detach(), lengths.int())
    assert_matches_float64(layer.requires_grad_(False), x.transpose(0, 1).contiguous().transpose(0, 1), lengths)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_check_can_come_in_a_prediction_and_leaves_no_trace(card, mode, capsys):
    layer, x, lengths = example(16, [3, 5], 5)
    random, rounding = torch.get_rng_state(), torch.backends.cudnn.allow_tf32
    with mode():
        states = layer(x, lengths)
    assert layer.ran == KERNEL and not capsys.readouterr().err
    assert torch.equal(torch.get_rng_state(), random) and torch.backends.cudnn.allow_tf32 == rounding
    assert torch.equal(states, layer(x, lengths))


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="this torch has one set of TF32 switches")
def test_a_precision_set_with_torchs_newer_switches_is_overridden_and_put_back(card, monkeypatch):
    switches = torch.backends.cuda.matmul, torch.backends.cudnn.rnn
    for switch, precision in zip(switches, ("tf32", "ieee"), strict=True):
        monkeypatch.setattr(switch, "fp32_precision", precision)
    for allowed in (False, True):
        with fused.tf32(allowed):
            assert [switch.fp32_precision == "tf32" for switch in switches] == [allowed, allowed]
    assert fused.kernels_for(16, torch.device("cpu"))
    assert [switch.fp32_precision for switch in switches] == ["tf32", "ieee"]


def test_under_autocast_the_recurrence_stays_in_float32(card):
    layer, x, lengths = example(16, [3, 5], 5)
    with torch.autocast("cpu", torch.bfloat16):
        states = layer(x, lengths)
    assert layer.ran == KERNEL and states.dtype == torch.float32
    assert_close(with_gradients(states, layer, x), with_gradients(layer(x, lengths), layer, x), tolerance=0.03)


def test_wrong_lengths_stay_within_the_row_and_wrong_shapes_are_refused(card):
    layer, x, _ = example(16, [1, 1], 5)
    assert torch.equal(layer(x, torch.tensor([0, 2**40])), layer(x, torch.tensor([1, 5])))
    with pytest.raises(ValueError, match="lengths"):
        layer(x, torch.tensor([3]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "wrong"),
    [("b_in + r * hn", "b_in + z * hn"), ("next_n;\n        __syncthreads();", "next_n;"), ("sum_n += d_last", "0")],
    ids=["a gate", "a barrier", "a gradient"],
)
def test_a_wrong_kernel_is_found_out_once_and_not_used(card, right, wrong, capsys):
    assert right in card.source
    card.source = card.source.replace(right, wrong)
    layer, x, lengths = example(32, [3, 5], 5)
    layer(x, lengths), layer(x, lengths)
    (line,) = capsys.readouterr().err.splitlines()
    assert "Using cuDNN" in line and "differs" in line and layer.ran != KERNEL


@pytest.mark.parametrize(
    ("error", "said"), [(ImportError("no module"), "`cuda` extra"), (RuntimeError("too old\nby far"), "too old")]
)
def test_a_kernel_that_cannot_be_had_is_one_line(card, error, said, monkeypatch, capsys):
    def fail(*_):
        raise error

    monkeypatch.setattr(card, "__init__", fail)
    layer, x, lengths = example(16, [3, 5], 5)
    assert_close([layer(x, lengths)], [packed(layer, x, lengths)[0]])
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line


def test_what_the_kernel_does_not_cover_goes_quietly_to_torch(card, capsys):
    off = BiRNN(7, 16)
    off.fused = False
    for layer in (BiRNN(7, 20), BiRNN(7, 256), BiRNN(7, 16, "lstm"), BiRNN(7, 16).double(), off):
        layer(torch.randn(2, 3, 7).to(layer.left_to_right.bias_ih_l0), torch.tensor([3, 1]))
    assert card.loads == 0 and not capsys.readouterr().err


@pytest.mark.slow
def test_whole_updates_match_the_stock_layers(card):
    start = started(hidden_size=16, group_by_passage=True, optimizer="adam", learning_rate=0.002)
    ours, module = trained(start, start.cuts[:3]), start.reader.module
    module.passage_rnn.fused = module.question_rnn.fused = False
    assert_same_training(ours, trained(start, start.cuts[:3]), start)
    assert ours.reader.module.passage_rnn.ran == ours.reader.module.question_rnn.ran == KERNEL


@pytest.mark.parametrize(
    ("capability", "chosen"), [((10, 3), "sm_100"), ((12, 1), "sm_120"), ((8, 6), "sm_86"), ((11, 0), "sm_110")]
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


@pytest.mark.parametrize(("H", "architecture"), [(128, "sm_80"), (128, "sm_90"), (16, "sm_75")])
def test_nvrtc_compiles_it(nvrtc, H, architecture):
    code = driver.compile_source(H, architecture)
    assert code.startswith(b"\x7fELF") and all(name.encode() in code for name in driver.NAMES)


def test_nvrtc_says_why_it_cannot(nvrtc):
    with pytest.raises(RuntimeError, match="architecture"):
        driver.compile_source(16, "sm_11")
