"""The benchmarks' own logic. No test here depends on a time."""

import matplotlib.pyplot as plt
import pytest
import torch

from benchmarks import cores, record
from rclib.gru.cpu import threads
from rclib.util import machine


@pytest.mark.parametrize(
    ("target", "seeds", "counts"), [(0, 5, True), (100.1, 5, False), (0, 1, False)]
)
def test_a_record_needs_the_papers_accuracy_over_five_seeds(
    target, seeds, counts, monkeypatch, capsys
):
    monkeypatch.setattr(record, "TARGET", target)
    monkeypatch.setattr(record, "baselines", lambda _: {"stock": lambda: 1})
    machine.outputs_dir().mkdir()
    found = record.record("demo", demo_passages="20", hidden_size="4", epochs="2", seeds=str(seeds))
    plt.close("all")
    assert (
        (found["speedup"]["record"] is not None)
        == counts
        == ("no record" not in capsys.readouterr().out)
    )
    assert [len(run["curve"]) for run in found["runs"]] == [2] * seeds
    assert (machine.outputs_dir() / "record.png").exists()


def test_a_projection_counts_only_the_longest_of_the_pieces_that_would_run_together(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(cores.time, "perf_counter", lambda: clock[0])

    def spend(seconds):
        clock[0] += seconds

    def task():
        spend(1)
        threads.in_parallel(lambda piece: spend(piece + 1), 4)
        return 100

    before = torch.get_num_threads()
    assert [cores.projected(task, count) for count in (1, 2, 4)] == [100 / 11, 100 / 7, 100 / 5]
    torch.set_num_threads(before)
