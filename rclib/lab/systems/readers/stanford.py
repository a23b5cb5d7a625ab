"""The reader of `rclib/model.py`, with what is not the paper's: the ablations, the aids and a user's attention.

Three settings turn it back into Hermann et al.'s Attentive Reader, one difference at a time:
`attention: tanh`, `output_layer: true` and `predict_over: vocabulary`.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rclib import model, user_code
from rclib.data.batches import Batch
from rclib.data.vocabulary import Vocabulary
from rclib.errors import RclibError
from rclib.lab.systems.readers.adapter import Adapter
from rclib.lab.systems.readers.base import favour_markers, name_states
from rclib.settings import Settings


class StanfordReader(Adapter):
    @property
    def code(self) -> Any:  # type: ignore[override]
        return model.StanfordReader  # looked up late, in case model.py has been reloaded

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        super().__init__(vocabulary, settings)
        if self.W_a.bias is not None:
            favour_markers(self.W_a.bias, self.first_word)

    def offered(self, size: int) -> dict[str, Any]:
        name = self.settings.attention
        is_own = user_code.is_name(name)
        attention = partial(OwnAttention, user_code.load(name)) if is_own else getattr(model, name.capitalize())
        return super().offered(size) | {"attention": attention}

    def rates(self) -> dict[Tensor, float]:
        """Adam moves every weight about as far, so a step of W_s moves q^T W_s p by h^2 times that."""
        layers = (layer for layer in self.modules() if isinstance(layer, model.Bilinear))
        return {layer.W_s.weight: self.settings.bilinear_rate for layer in layers}

    def read(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The attention [B, T], and the candidates' scores [B, C]."""
        scores, alpha = self.call(batch)
        return alpha, scores

    def start_as_copier(self, markers: Tensor) -> None:
        name_states(self.W_a, self.module.encode(markers.clamp(min=1), markers.clamp(min=1))[0][:, 0], self.W_g)

    def loss(self, batch: Batch) -> Tensor:
        words, answers = None, batch.answers
        if self.whole_vocabulary:
            words = torch.arange(self.output_size, device=answers.device).expand(len(answers), -1)
            answers = batch.markers.gather(1, answers[:, None])[:, 0]
        scores, alpha = self.call(batch, words)
        loss = self.cost(scores, answers)
        if self.settings.attention_loss:  # an aid for small data
            on_answer = (alpha * (batch.p_entities[batch.passage] == batch.answers[:, None])).sum(1)
            loss = loss - self.settings.attention_loss * on_answer.clamp(min=1e-12).log().mean()
        return loss


class OwnAttention(nn.Module):
    """A user's function, or module made from h, which maps p [B, T, h] and q [B, h] to relevances [B, T]."""

    def __init__(self, code: Any, h: int) -> None:
        super().__init__()
        self.place = user_code.place(code)
        takes_size = isinstance(code, type) and code.__init__ is not nn.Module.__init__  # type: ignore[misc]
        self.own = code(h) if takes_size else code() if isinstance(code, type) else code

    def forward(self, p: Tensor, q: Tensor) -> Tensor:
        relevances = [self.own(p, one) for one in q.unbind(1)]
        if (found := getattr(relevances[0], "shape", None)) != p.shape[:2]:
            raise RclibError(
                f"{self.place}: an attention should return a relevance for each token, [B, T] = {list(p.shape[:2])}, "
                f"not {type(relevances[0]).__name__ if found is None else list(found)}."
            )
        return torch.stack(relevances, 1)
