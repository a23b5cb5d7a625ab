"""The `demo` corpus: invented news stories, with questions of the paper's six kinds. It reproduces nothing."""

from rclib.ingest.demo.generator import RECIPE, demo_questions

__all__ = ["RECIPE", "demo_questions"]
