"""The Stanford reader on a CPU against the plain one, in questions a second."""

from typing import Any

import numpy as np
import torch

from benchmarks.made import CNN_QUESTIONS, QUESTION_TOKENS, TOKENS, race
from benchmarks.peak import peak_rate
from benchmarks.plain_reader import PlainReader
from benchmarks.training import PAPER, Updates, corpus, started
from rclib.config.settings import Settings
from rclib.data.batches import plan_batches
from rclib.gru.cpu.precision import bfloat16_pays
from rclib.gru.cpu.processor import HAS_BFLOAT16

CASES = {  # name: settings and rounds
    "": (PAPER, 5),
    "_256": (PAPER.but(hidden_size=256), 3),
    "_lstm": (PAPER.but(rnn="lstm"), 3),
}


def baselines(settings: Settings) -> dict[str, Updates]:
    """Stock torch. Without bfloat16 in the processor, autocast is emulated slowly, and left out."""
    tasks = {"stock": Updates(settings, 2, baseline=True)}
    if HAS_BFLOAT16:
        tasks["stock_autocast"] = Updates(settings, 2, baseline=True, autocast=True)
    return tasks


def operations_a_question(settings: Settings) -> int:
    """In the recurrent layers: two directions, two operations a weight, and twice that backward."""
    gates = {"gru": 3, "lstm": 4}[settings.rnn]
    weights = gates * settings.hidden_size * (settings.embedding_dim + settings.hidden_size)
    return 2 * 2 * 3 * weights * (TOKENS + QUESTION_TOKENS)


def cpu_train() -> dict[str, Any]:
    """Ratios are to the faster baseline. The peak is that of the precision which ran."""
    found: dict[str, Any] = {"speedup": {}}
    header = "Training,Stock,Autocast,Ours,Ratio,Share of peak,Grouped,Ratio,What ran"
    rows = [header.split(",")]
    for name, (settings, rounds) in CASES.items():
        stock_tasks = baselines(settings)
        ours = Updates(settings, 4)
        grouped = Updates(settings.but(group_by_passage=True), 12)
        rates = race(stock_tasks | {"ours": ours, "grouped": grouped}, rounds)
        baseline = max(rates[task] for task in stock_tasks)
        share = rates["ours"] * operations_a_question(settings) / peak_rate(bfloat16_pays())
        path = ours.system.describe(ours.trainer)
        case = f"{settings.hidden_size}_units" if settings.rnn == "gru" else settings.rnn
        minutes = {task: CNN_QUESTIONS / rate / 60 for task, rate in rates.items()}
        found[case] = rates | {
            "baseline": baseline,
            "share_of_peak": share,
            "path": path,
            "cnn_epoch_minutes": minutes,
        }
        found["speedup"][f"cpu_train{name}"] = rates["ours"] / baseline
        found["speedup"][f"cpu_train_grouped{name}"] = rates["grouped"] / baseline
        rows.append(
            [
                f"{settings.rnn.upper()}, {settings.hidden_size} units",
                f"{rates['stock']:.0f}",
                f"{rates['stock_autocast']:.0f}" if HAS_BFLOAT16 else "no bfloat16",
                f"{rates['ours']:.0f}",
                f"{rates['ours'] / baseline:.1f}",
                f"{share:.0%}",
                f"{rates['grouped']:.0f}",
                f"{rates['grouped'] / baseline:.1f}",
                path,
            ]
        )
    return found | {"table": rows}


def cpu_predict() -> dict[str, Any]:
    system = started(PAPER, corpus())
    asked = corpus().take(slice(512))
    answers = {}
    torch.nn.init.normal_(system.reader.W_a.weight)  # so that the answers depend on what is read
    plain = PlainReader(system.reader).eval()
    batches = system.batches(asked)
    plans = plan_batches(asked, PAPER.batch_size, grouped=False)
    ready = [batches.assemble(plan) for plan in plans]

    @torch.no_grad()
    def baseline() -> int:
        answers["baseline"] = torch.cat([plain(batch).argmax(1) for batch in ready]).numpy()
        return len(asked)

    def ours() -> int:
        answers["ours"] = asked.best(system.scores(asked))
        return len(asked)

    rates = race({"baseline": baseline, "ours": ours}, 3)
    np.testing.assert_array_equal(answers["ours"], answers["baseline"])
    return rates | {"speedup": {"cpu_predict": rates["ours"] / rates["baseline"]}}
