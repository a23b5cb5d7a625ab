"""Compiling the kernels with NVRTC and launching them, through NVIDIA's bindings, with no nvcc."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from rclib.gru.cuda.plan import Plan, make_plan

Argument = Tensor | int | None  # a pointer, an int or a null pointer


def compile_source(plan: Plan, architecture: str) -> bytes:
    """The machine code of a plan's kernels, for an architecture such as sm_90."""
    code, _ = compile_with_log(plan, [f"--gpu-architecture={architecture}"])
    return code


def compile_with_log(plan: Plan, flags: Sequence[str]) -> tuple[bytes, str]:
    """The machine code, and what the compiler said."""
    from cuda.bindings import nvrtc

    source = plan.source.read_bytes()
    program = _checked(nvrtc.nvrtcCreateProgram(source, plan.source.name.encode(), 0, [], []))
    try:
        macros = [f"-D{name}={value}" for name, value in plan.macros.items()]
        options = [option.encode() for option in (*macros, *flags)]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        raw_log = bytearray(_checked(nvrtc.nvrtcGetProgramLogSize(program)))
        _checked(nvrtc.nvrtcGetProgramLog(program, raw_log))
        log = raw_log.rstrip(b"\0").decode(errors="replace")
        if status:
            raise RuntimeError(log or status.name)
        code = bytearray(_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, code))
        return bytes(code), log
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def architecture(capability: tuple[int, int], supported: Sequence[int]) -> str:
    """The card's own or, if NVRTC does not know it, the latest earlier one of its family."""
    major, minor = capability
    family = 10 * major
    own = family + minor
    usable = [each for each in supported if family <= each <= own]
    return f"sm_{max(usable, default=own)}"


class Kernels:
    """The kernels for H units, loaded on one card for good. `half` needs sm_80 or later."""

    def __init__(self, H: int, device: torch.device, half: bool = False) -> None:
        from cuda.bindings import driver, nvrtc

        self.H = H
        self.device = device
        self.half = half
        self.driver = driver
        supported = _checked(nvrtc.nvrtcGetSupportedArchs())
        _checked(driver.cuInit(0))
        card = _checked(driver.cuDeviceGet(device.index))
        limit = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
        self.plan = make_plan(H, half, _checked(driver.cuDeviceGetAttribute(limit, card)))
        capability = torch.cuda.get_device_capability(device)
        code = compile_source(self.plan, architecture(capability, supported))
        self.context = _checked(driver.cuDevicePrimaryCtxRetain(card))
        with self._in_context():
            module = _checked(driver.cuModuleLoadData(code))
            self.functions = {name: self._function(module, name) for name in self.plan.names}

    def _function(self, module: Any, name: str) -> Any:
        driver = self.driver
        function = _checked(driver.cuModuleGetFunction(module, name.encode()))
        shared_bytes = self._shared_bytes(name)
        if shared_bytes:  # a kernel gets more than 48 KB only if it asks
            allowance = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            _checked(driver.cuFuncSetAttribute(function, allowance, shared_bytes))
        return function

    def launch(self, name: str, rows: int, *arguments: Argument) -> None:
        """A block for each direction of each row."""
        values = [_value(argument) for argument in arguments]
        addresses = [ctypes.addressof(value) for value in values]
        pointers = (ctypes.c_void_p * len(addresses))(*addresses)
        grid = (rows, 2, 1)
        block = (self.plan.threads, 1, 1)
        self._enqueue(name, grid, block, self._shared_bytes(name), ctypes.addressof(pointers))

    def _shared_bytes(self, name: str) -> int:
        return 0 if name == "gru_pack" else self.plan.shared_bytes

    def _enqueue(
        self, name: str, grid: Sequence[int], block: Sequence[int], shared: int, parameters: int
    ) -> None:
        """On torch's current stream, so that it runs in order, and a CUDA graph captures it."""
        stream = self.driver.CUstream(torch.cuda.current_stream(self.device).cuda_stream)
        launch = self.driver.cuLaunchKernel
        function = self.functions[name]
        with self._in_context():
            _checked(launch(function, *grid, *block, shared, stream, parameters, 0))

    @contextmanager
    def _in_context(self) -> Iterator[None]:
        """The card's primary context is torch's too, but autograd's thread may not have it yet."""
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
