"""Working memory for the fused GRU, reused from step to step.

Memory fresh from the system must be mapped and cleared page by page, which would cost a tenth of a
training step. So large blocks are kept, as many as were ever in use at once, and each is lent again
when nothing refers to it any more.
"""

import threading
import weakref

import numpy as np
import torch

LEAST_KEPT = 1 << 18  # floats
HEADROOM = 1.25  # batches vary in size, and pages that are never touched cost nothing

_blocks: list[tuple[np.ndarray, weakref.ref[np.ndarray]]] = []  # each with its latest loan
_lock = threading.Lock()


def borrow(rows: int, columns: int) -> np.ndarray:
    """An unset float32 matrix. It is the caller's while any view or tensor of it lives."""
    size = rows * columns
    block = new_block(size) if size < LEAST_KEPT else _lend(size)
    return block.reshape(rows, columns)


def _lend(size: int) -> np.ndarray:
    """The smallest idle block that is large enough, or a new one in place of the largest idle."""
    with _lock:
        idle = _idle_blocks()
        fitting = [index for length, index in idle if length >= size]
        if fitting:
            block, _ = _blocks.pop(fitting[0])
        else:
            if idle:
                _, largest = idle[-1]
                del _blocks[largest]
            block = new_block(int(size * HEADROOM))
        # Going through a memoryview makes numpy tie every later view to `loan`, not to the block.
        loan = np.frombuffer(block.data, np.float32, size)
        _blocks.append((block, weakref.ref(loan)))
        return loan


def _idle_blocks() -> list[tuple[int, int]]:
    """The length and the index of each block that nothing refers to, shortest first."""
    idle = []
    for index, (block, loan) in enumerate(_blocks):
        if loan() is None:
            idle.append((len(block), index))
    return sorted(idle)


def new_block(size: int) -> np.ndarray:
    """Unset floats that are not lent, and so may be kept. Unlike numpy's, they are aligned."""
    return torch.empty(size, dtype=torch.float32, device="cpu").numpy()


def arrays_of(*tensors: torch.Tensor) -> list[np.ndarray]:
    """What a kernel takes. Only a tensor that is not contiguous is copied."""
    return [x.detach().contiguous().numpy() for x in tensors]
