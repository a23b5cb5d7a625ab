import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rclib.features
from rclib.data import examples
from rclib.features import PARSE_COLUMNS, TEMPLATES, feature_table, needs_parses
from rclib.gru.cpu import additive, kernels
from rclib.ingest.prepare import corpus_of
from rclib.ingest.trees import all_sentences, parse_questions, parse_sentences
from rclib.lab.systems import baselines
from rclib.lab.systems.ranker import needed_parses
from rclib.util import machine
from rclib.util.storage import source_hash
from tests.made import ScriptedParser, one, random_questions, tree
from tests.plain_features import plain_features, plain_inputs

#          0        1   2   3   4 5        6   7        8 9   10       11    12       13
PASSAGE = "@entity5 won the cup . @entity2 met @entity5 . old @entity9 cried @entity2 ."
QUESTION = "old @placeholder won the cup for @entity2"
TREES = {
    **tree("old/1/amod Morgan/2/nsubj WON/-1/root the/4/det cup/2/obj for/6/case Morgan/2/obl"),
    **tree("Morgan/1/nsubj WON/-1/root the/3/det cup/1/obj ./1/punct"),
    **tree("old/1/amod Morgan/2/nsubj CRIED/-1/root Morgan/2/obj ./2/punct"),
}


def template(name):
    """One template's columns, each a value for @entity5, @entity2 and @entity9."""
    corpus = one(PASSAGE, QUESTION)
    assert corpus.candidates(0) == ["@entity5", "@entity2", "@entity9"]
    parses = needed_parses(corpus, ScriptedParser(TREES))
    return feature_table(corpus, parses, (name,)).to_dict("list")


def test_in_passage():
    assert template("in_passage") == {"in_passage": [1, 1, 1]}


def test_in_question():
    assert template("in_question") == {"in_question": [0, 1, 0]}


def test_frequency():
    assert template("frequency") == {"frequency": [2, 2, 1]}


def test_position():
    assert template("position") == {"first_position": [0, 5, 10]}


def test_ngram_match():
    found = {name: values for name, values in template("ngram_match").items() if any(values)}
    assert found == {
        "left0_right1": [1, 0, 0],
        "left0_right2": [1, 0, 0],
        "left1_right0": [0, 0, 1],
    }


def test_word_distance():
    # The content words are old (9), won (1), cup (3) and @entity2 (5, 12).
    found = template("word_distance")
    assert found["distance"] == [(2 + 6 + 4 + 2) / 4, (4 + 4 + 2 + 0) / 4, (1 + 9 + 7 + 2) / 4]
    assert found["near_distance"] == found["distance"]
    assert found["aligned_distance"] == [
        (8 + 0 + 0 + 0) / 4,
        (5 + 5 + 5 + 2) / 4,
        (0 + 8 + 8 + 3) / 4,
    ]
    assert found["any_mention_distance"] == [
        (2 + 1 + 3 + 2) / 4,
        (3 + 4 + 2 + 0) / 4,
        (1 + 9 + 7 + 2) / 4,
    ]


def test_cooccurrence():
    assert template("cooccurrence") == {"with_entities": [1, 0, 1], "with_verbs": [1, 0, 0]}


def test_dependency_match():
    assert template("dependency_match") == {"same_head": [1, 0, 0], "same_dependent": [0, 0, 1]}


def test_without_a_parser_the_parse_columns_are_absent_not_zero():
    columns = set(feature_table(one(PASSAGE, QUESTION), None))
    assert "with_entities" in columns
    assert columns.isdisjoint(PARSE_COLUMNS)


@pytest.mark.parametrize("seed", range(8))
def test_compiled_features_on_a_partial_parse_equal_plain_ones_on_a_full_parse(seed):
    corpus, parser = corpus_of(random_questions(seed)), ScriptedParser()
    fast = feature_table(corpus, needed_parses(corpus, parser)).to_numpy()
    partial = len(parser.seen)
    parse_questions(corpus, parser)
    full = parse_sentences(corpus, parser, all_sentences(corpus))
    plain = [row for inputs in plain_inputs(corpus, full) for row in plain_features(*inputs)]
    np.testing.assert_allclose(fast, np.array(plain, float), rtol=1e-6)
    assert fast[:, -3:].any(axis=0).all()
    assert partial < len(parser.seen)
    assert len(parser.seen) <= len(corpus) + len(all_sentences(corpus))  # nothing was parsed twice


def test_only_two_templates_need_parses():
    needing = [name for name in TEMPLATES if needs_parses([name])]
    assert needing == ["cooccurrence", "dependency_match"]
    assert not needs_parses(["frequency", "mine.py:last_position"])


def python(code, folder):
    """What the code prints, with the package that is in this folder."""
    env = {**os.environ, "PYTHONPATH": str(folder)}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_importing_the_templates_loads_no_slow_library():
    loaded = python("import sys, rclib.features; print(*sys.modules)", machine.PACKAGE.parent)
    assert {"numba", "pandas", "lightgbm", "torch"}.isdisjoint(loaded.split())


NEW_TEMPLATE = """
@compiled
def last_position(x: Example, f: np.ndarray) -> None:
    for i in x.mentions:
        f[x.p.entities[i], 0] = i


TABLE = {
    last_position: {"last_position": EITHER},
"""
USE_THE_NEW_TEMPLATE = """
import json, rclib

study = rclib.Study("demo", demo_passages=20, parser="none", trees=2)
runs = {
    "default": study.run("classifier"),
    "named": study.run("classifier", features="last_position frequency"),
    "without": study.run("classifier", "without_last_position"),
    "only": study.run("classifier", "only_last_position"),
}
first = study.data.dev.take([0])
tables = {name: run.system.features(first).to_dict("list") for name, run in runs.items()}
print(json.dumps([first[0].passage.split(), first.candidates(0), tables]))
"""


def test_a_new_template_takes_its_function_and_one_line(tmp_path):
    package = shutil.copytree(machine.PACKAGE, tmp_path / "rclib")
    shutil.copytree(machine.shipped() / "params", tmp_path / "params")
    file = package / "features.py"
    file.write_text(file.read_text().replace("\nTABLE = {\n", NEW_TEMPLATE))

    output = python(USE_THE_NEW_TEMPLATE, tmp_path)
    tokens, candidates, tables = json.loads(output.splitlines()[-1])
    last = [len(tokens) - 1 - tokens[::-1].index(entity) for entity in candidates]
    counts = [tokens.count(entity) for entity in candidates]
    assert tables["only"] == {"last_position": last}
    assert tables["named"] == {"last_position": last, "frequency": counts}
    assert "last_position" not in tables["without"]
    assert tables["default"] == tables["without"] | tables["only"]


@pytest.mark.parametrize("lazy", [False, True])
def test_an_edit_in_another_file_never_runs_old_compiled_code(lazy, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "caller.py").write_text(
        "from called import compiled, f\n@compiled\ndef g():\n    return f()\n"
    )

    def result(value):
        (tmp_path / "called.py").write_text(
            "from pathlib import Path\n"
            "from rclib.util.compiled import cached_jit\n"
            "from rclib.util.storage import source_hash\n"
            f"compiled = cached_jit(source_hash(Path(__file__)), lazy={lazy})\n"
            f"@compiled\ndef f():\n    return {value}\n"
        )
        importlib.invalidate_caches()
        g = importlib.import_module("caller").g
        dispatcher = g.dispatcher if lazy else g
        found = g(), sum(dispatcher.stats.cache_hits.values())
        del sys.modules["caller"], sys.modules["called"]
        return found

    assert [result(value) for value in (1, 1, 22)] == [(1, 0), (1, 1), (22, 0)]


def test_compiled_functions_are_cached_under_the_hash_of_what_they_call():
    examples_hash = source_hash(Path(examples.__file__))
    assert examples_hash in rclib.features.word_distance.__qualname__
    assert examples_hash in baselines._alignment_costs.__qualname__
    for function in (kernels.forward, additive._forward):
        assert source_hash(Path(kernels.__file__).parent) in function.__qualname__
