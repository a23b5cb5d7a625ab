"""What notebooks use to say and show things. See docs/api.md.

Each name is imported when it is first asked for.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "rclib.data": "batches",
    "rclib.lab.analysis": (
        "about_classifier about_data about_reader "
        "ablations claims costs curves evidence intervals published real_names recipes "
        "statistics tables template_grid verdicts walks"
    ),
    "rclib.lab.analysis.mistakes": (
        "breakdowns categories ceiling figures head_to_head labels probes rules"
    ),
    "rclib.lab.report": "browser",
    "rclib.lab.systems.pretrained": "int8",
}
_NAMES = {
    "rclib.features": "TEMPLATES",
    "rclib.ingest.datasets": "OFFICIAL_SIZES TITLES",
    "rclib.lab.analysis.mistakes.widget": "Labeller",
    "rclib.lab.analysis.orientation": "say_which_data",
    "rclib.lab.analysis.passages": "passage_html",
    "rclib.lab.analysis.plots": (
        "OURS PUBLISHED dots figure plain say show show_commands show_html show_source"
    ),
    "rclib.lab.analysis.rows": (
        "PAPERS_READER chapter_row comparable datasets_of difference ensemble_row exact_row "
        "one_run_row papers_ensemble papers_row row_of study_with_any table_2_rows"
    ),
    "rclib.lab.asking.pasting": "PasteCells answer_options",
    "rclib.lab.launch.forecast": "warn_if_slow",
    "rclib.lab.replies": "CutOff Refused Shortened",
    "rclib.lab.runs.provenance": "hardware",
    "rclib.lab.systems.generative.chat": "open_chat",
    "rclib.lab.systems.generative.local": "load_local_model",
    "rclib.lab.systems.pretrained.excerpt": "excerpt spell_out",
    "rclib.lab.systems.pretrained.hub": "NoModel locate_model",
    "rclib.lab.systems.pretrained.prompts": "SURNAMES",
    "rclib.lab.systems.table": "BASELINES",
    "rclib.lab.systems.variants": "ABLATIONS own_variant",
}
__all__ = sorted(" ".join([*_MODULES.values(), *_NAMES.values()]).split())


def __getattr__(name: str) -> Any:
    for package, names in _MODULES.items():
        if name in names.split():
            return import_module(f"{package}.{name}")
    for module, names in _NAMES.items():
        if name in names.split():
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'rclib.notebook' has no attribute '{name}'")
