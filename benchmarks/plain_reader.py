"""The baseline: the paper's reader as one would first write it, on stock `nn.GRU` or `nn.LSTM`."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rclib.data.batches import Batch
from rclib.model import StanfordReader


class PlainReader(nn.Module):
    """Starts with the weights of one of ours. Padded, it is exact only on batches of one length."""

    def __init__(self, ours: StanfordReader, autocast: bool = False) -> None:
        super().__init__()
        self.autocast = autocast  # train in bfloat16, on a CPU
        layer = ours.passage_rnn.left_to_right
        (words, d), h, cell = ours.E.weight.shape, layer.hidden_size, type(layer)
        self.E = nn.Embedding(words, d)
        self.passage_rnn = cell(d, h, batch_first=True, bidirectional=True)
        self.question_rnn = cell(d, h, batch_first=True, bidirectional=True)
        self.W_s, self.W_a = (
            nn.Linear(2 * h, 2 * h, bias=False),
            nn.Linear(2 * h, ours.W_a.out_features),
        )
        weights = {}
        for name, values in ours.state_dict().items():
            short = (
                name.replace("left_to_right.", "")
                .replace("right_to_left.", "")
                .removeprefix("relevance.")
            )
            weights[f"{short}_reverse" if "right_to_left" in name else short] = values
        self.load_state_dict(weights)
        self.optimizer = torch.optim.SGD(self.parameters(), 0.1)

    def forward(self, batch: Batch) -> Tensor:
        p, q = (
            F.dropout(self.E(ids), 0.2, self.training) for ids in (batch.passages, batch.questions)
        )
        p, last = self.passage_rnn(p)[0], self.question_rnn(q)[1]
        q = torch.cat((last[0] if isinstance(last, tuple) else last).unbind(), dim=1)
        relevance = torch.bmm((q @ self.W_s.weight)[:, None], p.mT)
        alpha = relevance.masked_fill(batch.passages[:, None] == 0, -torch.inf).softmax(2)
        scores = self.W_a(torch.bmm(alpha, p)[:, 0]).gather(1, batch.candidates)
        return scores.masked_fill(batch.candidates == 0, -torch.inf)

    def update(self, batch: Batch) -> None:
        self.optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=self.autocast):
            loss = F.cross_entropy(self(batch), batch.answers)
        loss.backward()
        nn.utils.clip_grad_norm_(self.parameters(), 10)
        self.optimizer.step()
