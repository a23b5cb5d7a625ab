"""The quick output layer and loss against torch's own."""

import pytest
import torch
import torch.nn.functional as F

from rclib.lab.systems.readers.output import cross_entropy, scores_of

B, H, OUTPUTS = 5, 4, 60
IDS = {
    "a few": torch.arange(B * 3).view(B, 3) % 7,
    "many": torch.arange(B * 20).view(B, 20) % OUTPUTS,
    "all": torch.arange(OUTPUTS).expand(B, -1),
    "all, backwards": torch.arange(OUTPUTS).flip(0).expand(B, -1),
    "all, in order only in the first row": torch.stack(
        [torch.arange(OUTPUTS).roll(row) for row in range(B)]
    ),
}


@pytest.mark.parametrize("ids", IDS.values(), ids=IDS)
def test_scores_loss_and_gradients_are_torchs(ids):
    torch.manual_seed(0)
    layer = torch.nn.Linear(H, OUTPUTS)
    x = torch.randn(B, H, requires_grad=True)
    answers = torch.tensor([0, 1, 1, 0, 1])
    is_padding = torch.arange(ids.shape[1]) == 2

    def results(scores, loss_of):
        loss = loss_of(scores.masked_fill(is_padding, -torch.inf), answers)
        return scores, loss, torch.autograd.grad(3 * loss, (x, *layer.parameters()))

    expected = results(layer(x).gather(1, ids), F.cross_entropy)
    torch.testing.assert_close(results(scores_of(layer, x, ids), cross_entropy), expected)
