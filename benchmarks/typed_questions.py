"""How many typed questions `rclib answer` gets right: with the shipped readout, none, or no model.

The rule, fixed before the first measurement: the shipped readout becomes the default unless it gets
fewer right.
"""

from pathlib import Path
from typing import Any

import yaml

from rclib import answer
from rclib.lab.systems.pretrained.hub import NoModel

WAYS: dict[str, dict[str, Any]] = {
    "shipped readout": {"system": "masked_lm"},
    "nothing fitted": {"system": "masked_lm", "lm_questions": 0},
    "match reader": {"system": "match_reader"},
}


def typed_questions() -> dict[str, Any]:
    cases = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))
    right = dict.fromkeys(WAYS, 0)
    try:
        for case in cases:
            for way, options in WAYS.items():
                answers = answer(case["article"], list(case["questions"]), **options)
                right[way] += sum(
                    case["questions"][found.asked] in (found.name or "") for found in answers
                )
    except NoModel as reason:
        return {"not measured": str(reason)}
    return {"questions": sum(len(case["questions"]) for case in cases), "right": right}
