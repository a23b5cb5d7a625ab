"""Small studies, and a user's project on disk."""

import json

from rclib import Study
from rclib.ingest.demo import demo_questions

NET = """import torch

class Net(torch.nn.Module):
    def __init__(self, vocabulary_size):
        super().__init__()
        self.w, self.place = torch.nn.Parameter(torch.ones(1)), PLACE

    def forward(self, candidates):
        is_chosen = torch.arange(candidates.shape[1]) == self.place
        return self.w * is_chosen.expand(len(candidates), -1)
"""


def small(**changes):
    tiny = {
        "demo_passages": 40,
        "train_missing": False,
        "parser": "none",
        "epochs": 1,
        "hidden_size": 4,
        "trees": 5,
    }
    return Study("demo", **tiny | changes)


def write_questions(file, questions):
    rows = [
        {"id": q.id, "passage": q.passage, "question": q.question, "answer": q.answer}
        for q in questions
    ]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_project(folder):
    """`mine.yaml`, for the questions in `data/`."""
    questions = list(demo_questions(40, 0))
    for split in ("train", "dev", "test"):
        write_questions(
            folder / "data" / f"{split}.jsonl", [q for q in questions if q.split == split]
        )
    lines = "extends: demo\nsource: questions\ndata_path: data\n"
    lines += "parser: none\nepochs: 1\nhidden_size: 4\ntrees: 5\n"
    (folder / "mine.yaml").write_text(lines)
    return folder / "mine.yaml"
