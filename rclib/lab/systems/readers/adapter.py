"""A plain torch module, such as that of `model.py` or a user's own, as a reader that the loop can train.

The names of its arguments say what it is given: sizes and settings for the constructor, and tensors for `forward`.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rclib import user_code
from rclib.data.batches import Batch
from rclib.data.vocabulary import Vocabulary
from rclib.errors import RclibError
from rclib.gru import BiRNN
from rclib.lab.loader import TENSORS, sharing
from rclib.lab.systems.readers.base import Reader
from rclib.settings import PARAMETERS, Settings


class Adapter(Reader):
    code: Any  # the module's class

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        super().__init__(vocabulary, settings)
        offered = self.offered(len(vocabulary))
        self.module = self.code(**{name: offered[name] for name in user_code.arguments(self.code, "__init__", offered)})
        self.given = user_code.arguments(self.code, "forward", [*TENSORS, "sharing"])
        for part in self.module.modules():
            if isinstance(part, nn.Embedding) and part.weight.shape == (len(vocabulary), settings.embedding_dim):
                part.weight.requires_grad &= settings.train_embeddings
            elif isinstance(part, BiRNN):
                part.overlap = settings.overlap_directions

    def offered(self, size: int) -> dict[str, Any]:
        values = {name: getattr(self.settings, name) for name in PARAMETERS}
        return values | {"vocabulary_size": size, "outputs": self.output_size}

    def __getattr__(self, name: str) -> Any:
        """The module's layers, as if they were the adapter's."""
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(super().__getattr__("module"), name)

    def state_dict(self, *arguments: Any, **options: Any) -> Any:
        """The module's own, so that `weights.pt` loads into it with no adapter."""
        return self.module.state_dict(*arguments, **options)

    def load_state_dict(self, *arguments: Any, **options: Any) -> Any:
        return self.module.load_state_dict(*arguments, **options)

    def call(self, batch: Batch, candidates: Tensor | None = None) -> tuple[Tensor, Any]:
        """The scores of the batch's candidates, or of other ids; and the attention, if the module gives it."""
        tensors: dict[str, Any] = {name: TENSORS[name](batch) for name in self.given if name in TENSORS}
        if "sharing" in self.given and batch.shape.K > 1:  # each passage is then encoded once
            tensors |= {"passages": batch.p, "sharing": sharing(batch)}
        if candidates is not None:
            tensors["candidates"] = candidates
        result = self.module(**tensors)
        scores, alpha = result if isinstance(result, tuple) else (result, None)
        wanted = (batch.is_candidate if candidates is None else candidates).shape
        if not isinstance(scores, Tensor) or scores.shape != wanted:
            found = list(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
            raise RclibError(
                f"{user_code.place(self.code.forward)}: forward should return a score for each candidate, "
                f"[B, C] = {list(wanted)}, not {found}."
            )
        return scores.masked_fill(~batch.is_candidate, -torch.inf) if candidates is None else scores, alpha

    def candidate_logits(self, batch: Batch) -> Tensor:
        return self.call(batch)[0]

    def loss(self, batch: Batch) -> Tensor:
        return self.cost(self.call(batch)[0], batch.answers)

    @property
    def cost(self) -> Callable[[Tensor, Tensor], Tensor]:
        return getattr(self.module, "loss", F.cross_entropy)
