"""Tiny trainers, and ways to compare them."""

import copy
from dataclasses import replace

import torch
from torch.nn.utils import parameters_to_vector

from rclib.config.settings import Settings
from rclib.ingest.prepare import corpus_of
from rclib.lab.systems.table import SYSTEMS, entry
from rclib.train import Trainer
from tests.made import random_questions

TINY = Settings(
    embeddings="random",
    device="cpu",
    hidden_size=8,
    embedding_dim=8,
    batch_size=4,
    dropout=0,
    bfloat16=False,
)
READERS = [name for name in SYSTEMS if SYSTEMS[name].neural]


def started(name="stanford_reader", corpus=None, **changes):
    """An untrained reader's trainer."""
    if corpus is None:
        corpus = corpus_of(random_questions(0, passages=20))
    torch.manual_seed(0)
    system = entry(name).make(TINY.but(**changes))
    system.start(corpus)
    return system.trainer(corpus)


def trained(start, plans, fast=False, graphs=False):
    """A copy, after some updates. `graphs` makes the fast update work as it does on a card."""
    reader = replace(start.reader, module=copy.deepcopy(start.reader.module))
    trainer = Trainer(reader, start.batches, start.config, fast or graphs)
    if graphs:
        trainer.fast_update.sparse = None
        trainer.fast_update.graphs.enabled = True
    torch.manual_seed(1)
    for plan in plans:
        trainer.update(plan, start.config.learning_rate)
    return trainer


def moved(trainer, start):
    before = start.reader.module.state_dict()
    after = trainer.reader.module.state_dict()
    return {name: after[name] - before[name] for name in before}


def assert_same_training(ours, plain, start):
    """The weights differ by a small share of how far they moved."""
    end = parameters_to_vector(plain.weights)
    difference = parameters_to_vector(ours.weights) - end
    way = end - parameters_to_vector(start.weights)
    assert difference.norm() < 0.005 * way.norm()
    torch.testing.assert_close(ours.total_loss, plain.total_loss, rtol=1e-4, atol=0)


def stop_at(update_number, patch):
    """Press Ctrl-C at the end of an update, before its checkpoint."""
    update = Trainer.update
    plans = []

    def pressing(trainer, plan, rate):
        update(trainer, plan, rate)
        plans.append(plan)
        if len(plans) == update_number:
            raise KeyboardInterrupt

    patch.setattr(Trainer, "update", pressing)
