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
        words, d = ours.E.weight.shape
        h = layer.hidden_size
        cell = type(layer)
        self.E = nn.Embedding(words, d)
        self.passage_rnn = cell(d, h, batch_first=True, bidirectional=True)
        self.question_rnn = cell(d, h, batch_first=True, bidirectional=True)
        self.W_s = nn.Linear(2 * h, 2 * h, bias=False)
        self.W_a = nn.Linear(2 * h, ours.W_a.out_features)
        weights = {}
        for name, values in ours.state_dict().items():
            name = name.removeprefix("relevance.").replace("left_to_right.", "")
            if "right_to_left." in name:
                name = name.replace("right_to_left.", "") + "_reverse"
            weights[name] = values
        self.load_state_dict(weights)
        self.optimizer = torch.optim.SGD(self.parameters(), 0.1)

    def forward(self, batch: Batch) -> Tensor:
        p, _ = self.passage_rnn(F.dropout(self.E(batch.passages), 0.2, self.training))
        _, last = self.question_rnn(F.dropout(self.E(batch.questions), 0.2, self.training))
        if isinstance(last, tuple):  # an LSTM also gives its cells
            last = last[0]
        q = torch.cat(last.unbind(), dim=1)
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
