"""Compiling `gru.cu` with NVRTC and launching it, through NVIDIA's Python bindings. No nvcc is needed."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

SOURCE = Path(__file__).with_name("gru.cu")
NAMES = ("gru_forward", "gru_backward")

Argument = Tensor | int | None  # a pointer, an int or a null pointer


def compile_source(H: int, architecture: str) -> bytes:
    """The machine code of both kernels, for H units and an architecture such as sm_90."""
    from cuda.bindings import nvrtc

    program = _checked(nvrtc.nvrtcCreateProgram(SOURCE.read_bytes(), SOURCE.name.encode(), 0, [], []))
    try:
        options = [f"-DH={H}".encode(), f"--gpu-architecture={architecture}".encode()]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status:
            log = bytearray(_checked(nvrtc.nvrtcGetProgramLogSize(program)))
            _checked(nvrtc.nvrtcGetProgramLog(program, log))
            raise RuntimeError(log.rstrip(b"\0").decode(errors="replace") or status.name)
        code = bytearray(_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, code))
        return bytes(code)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def architecture(capability: tuple[int, int], supported: Sequence[int]) -> str:
    """The card's own or, if NVRTC does not know it, the latest earlier one of its family, whose code runs there."""
    family, own = 10 * capability[0], 10 * capability[0] + capability[1]
    return f"sm_{max((each for each in supported if family <= each <= own), default=own)}"


class Kernels:
    """Both kernels for H units, loaded on one card for the life of the process."""

    def __init__(self, H: int, device: torch.device) -> None:
        from cuda.bindings import driver, nvrtc

        self.H, self.device, self.driver = H, device, driver
        supported = _checked(nvrtc.nvrtcGetSupportedArchs())
        code = compile_source(H, architecture(torch.cuda.get_device_capability(device), supported))
        _checked(driver.cuInit(0))
        self.context = _checked(driver.cuDevicePrimaryCtxRetain(_checked(driver.cuDeviceGet(device.index))))
        with self._in_context():
            module = _checked(driver.cuModuleLoadData(code))
            self.functions = {name: _checked(driver.cuModuleGetFunction(module, name.encode())) for name in NAMES}

    def launch(self, name: str, rows: int, *arguments: Argument) -> None:
        """A block for each direction of each row, and two threads for each unit."""
        values = [_value(argument) for argument in arguments]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        self._enqueue(name, (rows, 2, 1), (2 * self.H, 1, 1), ctypes.addressof(pointers))

    def _enqueue(self, name: str, grid: Sequence[int], block: Sequence[int], parameters: int) -> None:
        """On torch's current stream: so it runs in order with torch's own work, and a CUDA graph captures it."""
        stream = self.driver.CUstream(torch.cuda.current_stream(self.device).cuda_stream)
        with self._in_context():
            _checked(self.driver.cuLaunchKernel(self.functions[name], *grid, *block, 0, stream, parameters, 0))

    @contextmanager
    def _in_context(self) -> Iterator[None]:
        """The card's primary context is torch's too, but autograd's thread may not have made it current yet."""
        _checked(self.driver.cuCtxPushCurrent(self.context))
        try:
            yield
        finally:
            self.driver.cuCtxPopCurrent()


def _value(argument: Argument) -> ctypes.c_int | ctypes.c_void_p:
    if isinstance(argument, int):
        return ctypes.c_int(argument)
    if argument is None:
        return ctypes.c_void_p()
    if not argument.is_contiguous() or argument.dtype not in (torch.float32, torch.int64):
        raise ValueError("the kernels take contiguous tensors of float32 or int64")
    return ctypes.c_void_p(argument.data_ptr())


def _checked(result: tuple[Any, ...]) -> Any:
    """The bindings return a status, and then the value if there is one."""
    if result[0]:
        raise RuntimeError(result[0].name)
    return result[-1]
