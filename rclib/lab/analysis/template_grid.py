"""The paper's Table 3 under several readings of its templates, with and without a parser."""

from typing import Any

import pandas as pd

from rclib.features import TEMPLATES
from rclib.lab.analysis import ablations
from rclib.lab.analysis.rows import chapter_row
from rclib.lab.runs.study import Study

READINGS: dict[str, dict[str, Any]] = {
    "plain": {"plain_templates": True},
    "plain, aligned distance": {"plain_templates": True, "plain_distance": "aligned"},
    "richer": {},
}
PARSERS = {"spacy": "spaCy", "stanza": "Stanza", "none": "no parser"}
# Every candidate is in the passage, so that template tells none from another.
REMOVED = [template for template in TEMPLATES if template != "in_passage"]


def measure(study: Study, split: str) -> pd.DataFrame:
    """`ablations.measure` on one split, for each reading, parser and template that has been run."""
    cells = {}
    for reading, changes in READINGS.items():
        for parser, parser_title in PARSERS.items():
            whole = chapter_row(study, "classifier", parser=parser, **changes)
            pairs = {}
            for template in REMOVED:
                variant = f"without_{template}"
                without = chapter_row(study, "classifier", variant, parser=parser, **changes)
                pairs[template] = (without, whole)
            cells[reading, parser_title] = ablations.measure(pairs, study.data).loc[split]
    grid = pd.concat(cells, names=["reading", "parser", "template"])
    return grid.dropna(subset="value").assign(split=split)
