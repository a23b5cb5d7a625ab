import numpy as np

from rclib.lab.overlap import Overlap


def test_a_sentences_evidence_does_not_depend_on_the_order_in_which_it_is_added():
    rng = np.random.default_rng(0)
    for _ in range(50):
        shared = rng.random((30, 9)) < 0.4
        one, other = (
            Overlap(*[None] * 6, each).evidence.sum(axis=1) for each in (shared, shared[:, ::-1])
        )
        assert one.max() > 0 and (one == other).all()
