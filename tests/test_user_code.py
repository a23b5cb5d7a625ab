"""Users' own systems, attentions and features, from a file or handed over."""

import numpy as np
import pytest
import torch
from torch import nn

import rclib
from rclib import RclibError, predict
from rclib.lab.analysis import ablations, recipes, rows
from rclib.lab.launch.grids import read_grid
from rclib.model import StanfordReader
from tests.made import question_file
from tests.runs.projects import small

MINE = '''
from torch import nn

BONUS = 1

def first(question):
    return next(word for word in question.passage.split() if word.startswith("@entity"))

def counts(question):
    """How often."""
    return {word: question.passage.split().count(word) + BONUS for word in question.candidates}

def scaled(p, q):
    return (p * q[:, None]).sum(2) / 4

def length(question, entity):
    return len(entity)

class Tiny(nn.Module):
    def __init__(self, vocabulary_size, embedding_dim, hidden_size):
        super().__init__()
        self.E, self.W = nn.Embedding(vocabulary_size, embedding_dim), nn.Linear(embedding_dim, 1)

    def forward(self, candidates):
        return self.W(self.E(candidates))[:, :, 0]
'''


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(MINE)
    return tmp_path / "mine.py"


def test_a_function_is_a_system_that_stands_beside_ours(mine):
    study = small()
    first, counts = study.run("mine.py:first"), study.run("mine.py:counts")
    dev = study.data.dev
    assert first.accuracy(dev) == pytest.approx(100 * np.mean(dev.answers == 0))
    np.testing.assert_array_equal(counts.correct(dev), study.run("max_frequency").correct(dev))
    assert {"first", "counts"} <= set(study.results().system) & {
        row.title for row in rows.table_2_rows(small())
    }


def test_a_function_never_sees_the_answer():
    def peek(question):
        assert question.answer is None and not question.names
        return {}

    assert small().run(peek).name == "peek"


def test_an_edit_of_a_file_beside_it_is_taken_up_in_the_same_process(mine):
    mine.write_text(
        "from chooser import pick\n\ndef f(question):\n    return pick(question.passage.split())"
    )
    runs = []
    for place in ("0", "-1"):
        mine.with_name("chooser.py").write_text(
            f"def pick(words):\n    return [w for w in words if '@' in w][{place}]"
        )
        runs.append(small().run("mine.py:f"))
    first, last = (run.predictions(small().data.dev).prediction for run in runs)
    assert (first != last).any()


def test_two_features_of_one_name_are_refused():
    with pytest.raises(RclibError, match="two of your features have one name"):
        small(features=["all", lambda question, entity: 1, lambda question, entity: 2])


def test_a_module_is_trained_reports_only_what_it_reads_and_answers_later(mine, tmp_path):
    study = small()
    run = study.run("mine.py:Tiny")
    assert run.history.updates.iloc[-1] > 0 and run.settings.hidden_size == 4
    assert not {"attention_loss", "copy_init", "rnn"} & set(
        recipes.recipe(study.spec("mine.py:Tiny")).index
    )
    assert small(attention_loss=3).find("mine.py:Tiny") == run
    assert small(embedding_dim=6).find("mine.py:Tiny") is None
    (tmp_path / "one.question").write_text(question_file(study.data.dev[0]))
    assert (
        predict(run.folder, tmp_path / "one.question").prediction[0]
        == run.predictions(study.data.dev).prediction[0]
    )


def test_an_attention_gives_a_system_of_its_own_and_leaves_the_papers(mine):
    plain, own = (
        small().run("stanford_reader"),
        small(attention="mine.py:scaled").run("stanford_reader"),
    )
    assert (
        own.plain_title == "Stanford reader with scaled"
        and small().find("stanford_reader") == plain
    )
    assert small().extras() == [[own]]


def test_an_own_dot_product_is_the_built_in_one():
    study = small(dropout=0)
    own = study.run("stanford_reader", attention=lambda p, q: torch.einsum("bth,bh->bt", p, q))
    built_in = study.run("stanford_reader", attention="dot")
    np.testing.assert_allclose(
        own.scores(study.data.dev), built_in.scores(study.data.dev), atol=1e-3
    )


def test_a_subclass_of_the_papers_reader_is_a_system():
    class Blind(StanfordReader):
        def attend(self, p, q, padding):
            return super().attend(p, 0 * q, padding)

    study = small()
    alpha = study.run(Blind).system.attention(study.data.dev, 0)
    np.testing.assert_allclose(alpha, 1 / len(alpha), rtol=1e-4)


@pytest.mark.parametrize("in_settings", [False, True])
def test_a_feature_gets_a_line_in_table_3(mine, in_settings):
    plain, whole = small().run("classifier"), small(features="all,mine.py:length").run("classifier")
    assert whole.system.columns[-1] == "length"
    study = small(**{"features": "all,mine.py:length"} if in_settings else {})
    without, with_it = ablations.feature_pairs(study, "without")["length"]
    assert (list(without.runs), list(with_it.runs)) == ([plain], [whole])


@pytest.mark.parametrize(
    ("old", "new", "system", "changes", "message"),
    [
        ("+ BONUS", "+ BONOS", "mine.py:counts", {}, r"(?s)mine\.py, line 11: return .*NameError"),
        ("BONUS = 1", "BONUS = = 1", "mine.py:first", {}, r"(?s)mine\.py, line 4: .*SyntaxError"),
        (
            "return next(",
            "return 3 or next(",
            "mine.py:first",
            {},
            r"line 6, in first, on question .* not 3",
        ),
        ("", "", "mine.py:frist", {}, "Did you mean 'first'"),
        ("", "", "yours.py:first", {}, r"yours\.py does not exist"),
        ("", "", "mine.py", {}, r"mine\.py:NAME"),
        ("[:, :, 0]", "", "mine.py:Tiny", {}, r"line 24, in Tiny\.forward: .*\[B, C\]"),
        ("[:, :, 0]", "[:, :, 0].detach()", "mine.py:Tiny", {}, r"line 20, in Tiny:\nRuntimeError"),
        ("self, candidates)", "self, candidate)", "mine.py:Tiny", {}, "Did you mean 'candidates'"),
        (
            "Linear(embedding_dim",
            "Linear(3",
            "mine.py:Tiny",
            {},
            r"(?s)mine\.py, line 25: .*RuntimeError",
        ),
        (
            ".sum(2)",
            "",
            "stanford_reader",
            {"attention": "mine.py:scaled"},
            r"line 13, in scaled: .*\[B, T\]",
        ),
        (
            "len(entity)",
            "entity",
            "classifier",
            {"features": "mine.py:length"},
            r"line 16, in length: .* number",
        ),
    ],
)
def test_a_mistake_shows_the_users_own_line(mine, old, new, system, changes, message):
    mine.write_text(MINE.replace(old, new))
    with pytest.raises(RclibError, match=message):
        small(**changes).run(system)


@pytest.mark.parametrize("given", [lambda n: np.ones(n - 1), lambda n: np.full(n, np.nan)])
def test_wrong_scores_are_laid_to_the_users_class(given):
    class Careless:
        def __init__(self, *_):
            pass

        fit = save = load = __init__

        def scores(self, corpus):
            return given(corpus.offsets[-1])

    with pytest.raises(
        RclibError, match=r"`scores` should give a number|question demo-\d+ are not numbers"
    ):
        small().run(Careless)


def test_a_sweep_finds_a_file_beside_its_grid(mine, tmp_path, monkeypatch):
    (tmp_path / "grid.yaml").write_text(
        'dataset: demo\nruns:\n  - {notebook: "03", system: ["mine.py:Tiny"]}\n'
    )
    monkeypatch.chdir("/")
    (task,) = read_grid(tmp_path / "grid.yaml", {})[0]
    assert task.settings.system == f"{mine}:Tiny"


def test_the_loader_and_the_model_train_in_a_loop_of_ones_own():
    torch.manual_seed(0)
    loader = rclib.load_batches("demo", demo_passages=20)
    reader = StanfordReader(
        loader.vocabulary_size, loader.outputs, 8, 8, dropout=0, embedding_init="normal"
    )
    optimizer, losses = torch.optim.Adam(reader.parameters(), 0.03), []
    for passages, questions, candidates, answers in [batch for _ in range(20) for batch in loader]:
        loss = nn.functional.cross_entropy(reader(passages, questions, candidates)[0], answers)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert sum(len(batch.answers) for batch in loader) == len(small(demo_passages=20).data.train)
    assert np.mean(losses[-3:]) < 0.8 * np.mean(losses[:3])
