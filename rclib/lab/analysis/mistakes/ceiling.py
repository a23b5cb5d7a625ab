"""Which questions can test the paper's ceiling. Notebooks 06 and 07 have the tests."""

from rclib.ingest.datasets import Dataset


def is_real_cnn(data: Dataset) -> bool:
    """Whether the headline questions are some of those that the paper speaks of."""
    if data.headline == "eval":
        return "real CNN" in data.eval_kind
    return data.family == "cnn" and data.origin != "rebuilt"
