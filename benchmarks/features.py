"""The feature templates, given parses, against the plain Python ones that the tests use."""

from typing import Any

import numpy as np

from benchmarks.made import cnn_like, race
from rclib.features import feature_table
from rclib.ingest.prepare import corpus_of
from rclib.ingest.trees import all_sentences, parse_questions, parse_sentences
from tests.made import ScriptedParser
from tests.plain_features import plain_features, plain_inputs


def features() -> dict[str, Any]:
    corpus = corpus_of(cnn_like(256))
    parser = ScriptedParser()
    found: dict[str, Any] = {}
    parse_questions(corpus, parser)
    parses = parse_sentences(corpus, parser, all_sentences(corpus))
    inputs = list(plain_inputs(corpus, parses))

    def baseline() -> int:
        found["baseline"] = [row for one in inputs for row in plain_features(*one)]
        return len(corpus)

    def ours() -> int:
        found["ours"] = feature_table(corpus, parses)
        return len(corpus)

    rates = race({"baseline": baseline, "ours": ours}, 3)
    np.testing.assert_allclose(found["ours"], np.array(found["baseline"], float), rtol=1e-6)
    return rates | {"speedup": {"features": rates["ours"] / rates["baseline"]}}
