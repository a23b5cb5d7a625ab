"""A user's attention, in the form that the Stanford reader takes."""

import inspect
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rclib.util import user_code
from rclib.util.errors import RclibError


class UserAttention(nn.Module):
    """A function, or a module made from h, which maps p [B, T, h] and q [B, h] to relevances [B, T]."""

    def __init__(self, code: Any, h: int) -> None:
        super().__init__()
        written = (
            code.func if isinstance(code, partial) else code
        )  # a partial holds the user's hyperparameters
        self.place = user_code.place(written)
        if isinstance(written, type):
            takes_h = any(
                each.kind <= each.POSITIONAL_OR_KEYWORD
                for each in inspect.signature(code).parameters.values()
            )
            code = code(h) if takes_h else code()
        self.own = code  # stored weights have this name

    def forward(self, p: Tensor, q: Tensor) -> Tensor:
        relevances = [self.own(p, one) for one in q.unbind(1)]
        if (found := getattr(relevances[0], "shape", None)) != p.shape[:2]:
            raise RclibError(
                f"{self.place}: an attention should return a relevance for each token, [B, T] = {list(p.shape[:2])}, "
                f"not {type(relevances[0]).__name__ if found is None else list(found)}."
            )
        return torch.stack(relevances, 1)
