"""Calling any torch module on batches: its scores, its loss and its predictions.

The shapes are named as in `rclib/model.py`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rclib.data.batches import Batch, Batches, BatchPlan, plan_batches
from rclib.data.vocabulary import PAD
from rclib.util.errors import RclibError
from rclib.util.randomness import keeping_random_state

Loss = Callable[[Tensor, Tensor], Tensor]  # from scores [B, C] and answers [B]

MOST_PREDICTED = 512  # questions at once. More only cost memory.


@dataclass
class Reader:
    """A module that scores candidates, and how to call it."""

    module: Any
    inputs: Sequence[str] = ("passages", "questions", "candidates", "sharing")  # of `forward`
    predict_over: int = 0  # if set, the training softmax spans this many ids, not the candidates
    attention_loss: float = 0.0  # the weight of a further loss, on the attention to the answer
    name: str = "forward"  # for messages

    def __post_init__(self) -> None:
        self._frozen_layers = frozen_layers(self.module)
        self._loss_ignores_padding: bool | None = None  # it is tried at the first batch

    def train(self) -> None:
        """Put the module in training mode, but for its frozen layers."""
        self.module.train()
        for layer in self._frozen_layers:
            layer.eval()

    def eval(self) -> None:
        self.module.eval()

    @property
    def has_batch_norm(self) -> bool:
        layers = self.module.modules()
        return any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in layers)

    @property
    def needs_two_questions(self) -> bool:
        """BatchNorm and `squeeze()` fail on a batch of one. rclib's readers have neither."""
        is_rclibs = str(type(self.module).forward.__module__).startswith("rclib.")
        return self.has_batch_norm or not is_rclibs

    def __call__(self, batch: Batch, ids: Tensor | None = None) -> tuple[Tensor, Any]:
        """The scores [B, C] of the candidates or of other ids, and any attention [B, T]."""
        tensors = {name: getattr(batch, name) for name in self.inputs}
        if "sharing" not in tensors:  # each question gets its own copy of its passage
            for name in tensors.keys() & batch.PER_PASSAGE:
                tensors[name] = batch.sharing.per_question(tensors[name])
        if ids is not None:
            tensors["candidates"] = ids

        scores = self.module(**tensors)
        attention = None
        if isinstance(scores, tuple):
            scores, attention = scores
        self._check_shape(scores, tensors.get("candidates", batch.candidates).shape)
        if ids is None:
            scores = scores.masked_fill(batch.candidates == PAD, -torch.inf)
        return scores, attention

    def _check_shape(self, scores: Any, wanted: torch.Size) -> None:
        found = list(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
        if found != list(wanted):
            raise RclibError(
                f"{self.name}: it should score each candidate, [B, C] = {list(wanted)}, "
                f"not {found}."
            )

    def loss(self, batch: Batch) -> Tensor:
        """The module's `loss(scores, answers)` or else cross-entropy: a mean over the questions."""
        B = batch.shape.B
        device = batch.answers.device
        if self.predict_over:
            ids = torch.arange(self.predict_over, device=device).expand(B, -1)
            scores, attention = self(batch, ids)
            answers = batch.candidates.gather(1, batch.answers[:, None])[:, 0]
        else:
            scores, attention = self(batch)
            answers = batch.answers

        is_real = torch.arange(B, device=device) < batch.count
        if batch.shape.padded:  # questions that only fill the batch get scores that cost nothing
            perfect = torch.full_like(scores, -1e4).scatter_(1, answers[:, None], 0)
            scores = torch.where(is_real[:, None], scores, perfect)

        loss = self._answer_loss(scores, answers, batch)
        if self.attention_loss:
            is_answer = batch.sharing.per_question(batch.entities) == batch.answers[:, None]
            on_answer = (attention * is_answer).sum(1).clamp(min=1e-12)
            loss = loss - self.attention_loss * (on_answer.log() * is_real).mean()
        return loss / is_real.float().mean()

    def _answer_loss(self, scores: Tensor, answers: Tensor, batch: Batch) -> Tensor:
        """A loss that the padding would change, as with label smoothing, never sees padding."""
        loss = getattr(self.module, "loss", F.cross_entropy)
        if self.predict_over:  # there is no padding
            return loss(scores, answers)
        if self._loss_ignores_padding is None:
            self._loss_ignores_padding = ignores_padding(loss, scores, answers, self.module)
        if self._loss_ignores_padding:
            return loss(scores, answers)
        candidate_counts = (batch.candidates != PAD).sum(1)
        return loss_without_padding(loss, scores, answers, candidate_counts)

    @torch.no_grad()
    def shape_lazy_layers(self, batches: Batches, plan: BatchPlan) -> None:
        """A layer such as `nn.LazyLinear` gets its weights when it is first called."""
        if not lazy_weights(self.module):
            return
        self.loss(batches.assemble(plan, training=True))
        unused = lazy_weights(self.module)
        if unused:
            raise RclibError(
                f"{self.name}: it does not call the lazy layer of `{unused[0]}`, which so has no "
                "shape. Remove that layer, or give it its sizes."
            )

    @torch.no_grad()
    def predict(self, batches: Batches, batch_size: int) -> np.ndarray:
        """A probability for every candidate of every question, laid out as `Corpus` describes."""
        self.eval()
        corpus = batches.corpus
        size = min(4 * batch_size, MOST_PREDICTED)  # with no gradients to keep, more questions fit
        plans = plan_batches(corpus, size, grouped=True)
        all_scores = [self.read(batches, plan)[0] for plan in plans]

        logits = np.empty(corpus.offsets[-1], np.float32)
        for plan, scores in zip(plans, all_scores, strict=True):  # only now is the device awaited
            numbers = np.arange(plan.shape.C)
            is_real = numbers < corpus.candidate_counts[plan.positions, None]
            places = corpus.offsets[plan.positions, None] + numbers
            asked = scores[: plan.shape.B].float().cpu().numpy()
            logits[places[is_real]] = asked[is_real]
        return corpus.softmax(logits)

    def read(self, batches: Batches, plan: BatchPlan) -> tuple[Tensor, Any]:
        """The scores and attention, outside training. A lone question may be there twice."""
        if plan.shape.B == 1 and self.needs_two_questions:
            plan = plan._replace(shape=plan.shape._replace(P=2, B=2, padded=True))
        return self(batches.assemble(plan))


def frozen_layers(module: nn.Module) -> list[nn.Module]:
    """The layers that the constructor put in eval mode, and that are to stay in it.

    A whole network in eval mode whose weights can learn is not one: pretrained ones load that way.
    """
    frozen = []
    for parent in module.modules():
        for layer in parent.children():
            learns = [weight.requires_grad for weight in layer.parameters()]
            has_fixed_weights = len(learns) > 0 and not any(learns)
            is_network = any(learns) and any(True for _ in layer.children())
            is_singled_out = parent.training and not is_network
            if not layer.training and (has_fixed_weights or is_singled_out):
                frozen.append(layer)
    return frozen


def lazy_weights(module: nn.Module) -> list[str]:
    """The names of those that have no shape yet."""
    named = [*module.named_parameters(), *module.named_buffers()]
    return [name for name, values in named if nn.parameter.is_lazy(values)]


@torch.enable_grad()
def ignores_padding(loss: Loss, scores: Tensor, answers: Tensor, module: nn.Module) -> bool:
    """Whether one more candidate, at -inf, leaves the loss the same and its gradients finite.

    It is tried on made-up scores in which every answer is last, as a loss of zero shows nothing.
    """
    B, C = scores.shape
    ramp = torch.linspace(0, 1, max(C, 2)).to(scores).repeat(B, 1)
    made_up = ramp.scatter(1, answers[:, None], -1.0).requires_grad_()
    try:
        with keeping_random_state(scores.device):
            narrow = loss(made_up.clone(), answers)
        with keeping_random_state(scores.device):
            wide = loss(F.pad(made_up, (0, 1), value=-torch.inf), answers)
    except (RuntimeError, IndexError, ValueError):
        return True  # it uses a [B, C] tensor that `forward` kept, so it needs the whole batch
    if not (wide.isfinite() and torch.isclose(wide, narrow, rtol=1e-4)):
        return False
    if not wide.requires_grad:
        return True
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    weights = [weight for weight in weights if not nn.parameter.is_lazy(weight)]
    gradients = torch.autograd.grad(wide, [made_up, *weights], retain_graph=True, allow_unused=True)
    return all(each.sum().isfinite() for each in gradients if each is not None)


def loss_without_padding(loss: Loss, scores: Tensor, answers: Tensor, counts: Tensor) -> Tensor:
    """The mean loss, from one call for the questions with each number of candidates."""
    total = scores.new_zeros(())
    for count in counts.unique().tolist():
        has_count = counts == count
        total = total + loss(scores[has_count, :count], answers[has_count]) * has_count.sum()
    return total / len(answers)
