"""A user's attention, in the form that the Stanford reader takes."""

import inspect
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rclib.util import user_code
from rclib.util.errors import RclibError


class UserAttention(nn.Module):
    """A function, or a module made from h, from p [B, T, h] and q [B, h] to relevances [B, T]."""

    def __init__(self, code: Any, h: int) -> None:
        super().__init__()
        # A partial holds the user's hyperparameters.
        definition = code.func if isinstance(code, partial) else code
        self.place = user_code.place(definition)
        if isinstance(definition, type):
            parameters = inspect.signature(code).parameters.values()
            takes_h = any(each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters)
            code = code(h) if takes_h else code()
        self.own = code  # stored weights have this name

    def forward(self, p: Tensor, q: Tensor) -> Tensor:  # [P, T, h] and [P, K, h] -> [P, K, T]
        relevances = [self.own(p, one_each) for one_each in q.unbind(1)]
        shape = getattr(relevances[0], "shape", None)
        if shape != p.shape[:2]:
            found = type(relevances[0]).__name__ if shape is None else list(shape)
            raise RclibError(
                f"{self.place}: an attention should return a relevance for each token, "
                f"[B, T] = {list(p.shape[:2])}, not {found}."
            )
        return torch.stack(relevances, 1)
