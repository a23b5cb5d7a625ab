"""The module paths of released versions, kept alive for the notebooks and programs that import them."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

MOVED = {  # under rclib: the old path, and the present one
    "analysis.errors": "analysis.mistakes",
    "analysis.errors.breakdowns": "analysis.mistakes.breakdowns",
    "analysis.errors.browser": "report.browser",
    "analysis.errors.categories": "analysis.mistakes.categories",
    "analysis.errors.figures": "analysis.mistakes.figures",
    "analysis.errors.label_files": "analysis.mistakes.label_files",
    "analysis.errors.labels": "analysis.mistakes.labels",
    "analysis.errors.probes": "analysis.mistakes.probes",
    "analysis.errors.rules": "analysis.mistakes.rules",
    "analysis.errors.widget": "analysis.mistakes.widget",
    "analysis.report": "report",
    "analysis.report.bundle": "report.bundle",
    "analysis.report.chapters": "report.chapters",
    "analysis.report.markup": "report.markup",
    "analysis.report.results": "report.results",
    "data.cbt": "data.formats.cbt",
    "data.cloze.overlap": "data.cloze.same_article",
    "data.downloads": "data.sources.downloads",
    "data.glove": "data.vectors",
    "data.layouts": "data.formats.layouts",
    "data.lines": "data.formats.lines",
    "data.parsers.pool": "data.parsers.workers",
    "data.parses": "data.trees",
    "data.spreadsheets": "data.formats.spreadsheets",
    "data.tables": "data.formats.records",
    "data.transfer": "data.sources.transfer",
    "data.validation": "data.formats.validation",
    "experiments": "runs",
    "experiments.answer": "runs.answer",
    "experiments.combinations": "systems.blends",
    "experiments.grids": "launch.grids",
    "experiments.kernel": "launch.jupyter",
    "experiments.naming": "runs.naming",
    "experiments.notebooks": "launch.notebooks",
    "experiments.pool": "launch.pool",
    "experiments.predict": "runs.predict",
    "experiments.provenance": "runs.provenance",
    "experiments.runs": "runs.store",
    "experiments.slurm": "launch.slurm",
    "experiments.study": "runs.study",
    "experiments.sweeps": "launch.sweeps",
    "experiments.systems": "systems.table",
    "neural": "systems.readers",
    "neural.attention": "systems.readers.attention",
    "neural.batches": "training.batches",
    "neural.buffers": "gru.cpu.buffers",
    "neural.cpu_ops": "gru.cpu.ops",
    "neural.fused_gru": "gru.cpu.fused",
    "neural.hermann": "systems.readers.hermann",
    "neural.kernels": "gru.cpu.kernels",
    "neural.match": "systems.readers.match",
    "neural.memnets": "systems.readers.memnets",
    "neural.pointers": "systems.readers.pointers",
    "neural.reader": "systems.readers.base",
    "neural.rnn": "gru.birnn",
    "neural.simd": "gru.cpu.simd",
    "neural.stanford": "systems.readers.stanford",
    "neural.steps": "training.steps",
    "neural.system": "systems.neural",
    "neural.training": "training.loop",
    "pretrained": "systems.pretrained",
    "pretrained.hub": "systems.pretrained.hub",
    "pretrained.int8": "systems.pretrained.int8",
    "pretrained.model": "systems.pretrained.network",
    "pretrained.prompts": "systems.pretrained.prompts",
    "pretrained.readout": "systems.pretrained.readout",
    "pretrained.sentences": "systems.pretrained.sentences",
    "pretrained.system": "systems.pretrained.masked_lm",
    "pretrained.tuning": "systems.pretrained.tuning",
    "starter": "launch.starter",
    "symbolic": "systems",
    "symbolic.baselines": "systems.baselines",
    "symbolic.examples": "data.examples",
    "symbolic.features": "features",
    "symbolic.frames": "systems.frames",
    "symbolic.linear": "systems.linear",
    "symbolic.overlap": "data.overlap",
    "symbolic.ranker": "systems.ranker",
}
PACKAGES = {old.rpartition(".")[0] for old in MOVED} & MOVED.keys()


def present(old: str) -> ModuleType:
    return import_module(f"rclib.{MOVED[old]}")


class Finder:
    """An old module is the present one itself. An old package is a stand-in, as its modules went separate ways."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        old = name.removeprefix("rclib.")
        if old == name or old not in MOVED:
            return None
        return ModuleSpec(name, self, is_package=old in PACKAGES)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.removeprefix("rclib.")

        def attribute(name: str) -> Any:
            return present(f"{old}.{name}") if f"{old}.{name}" in MOVED else getattr(present(old), name)

        if old in PACKAGES:
            vars(module)["__getattr__"] = attribute
        else:
            sys.modules[module.__name__] = present(old)


def forward(module: str) -> Callable[[str], Any]:
    """The `__getattr__` of a package that took the name of a module, which is now inside it."""

    def attribute(name: str) -> Any:
        if name.startswith("_") or find_spec(f"{module.rpartition('.')[0]}.{name}"):
            raise AttributeError(name)
        return getattr(import_module(module), name)

    return attribute


def install() -> None:
    sys.meta_path.insert(0, Finder())
