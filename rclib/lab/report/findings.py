"""What the runs show beyond the paper's conclusions. A finding needs its runs, or is left out."""

from collections.abc import Sequence
from typing import NamedTuple

from rclib.lab.analysis import published
from rclib.lab.report.charts import (
    EXTENSION,
    OURS,
    Curve,
    DotPlot,
    DotRow,
    LinePlot,
    Mark,
    Point,
    in_digits,
    in_figures,
)
from rclib.lab.report.opening import listed, score_in_prose, score_plot
from rclib.lab.report.results import Line, Results, estimate_of, marked
from rclib.lab.systems.table import BEYOND, PAPER

WHAT_IT_IS = {
    "attention_sum": "The Attention Sum Reader adds up its attention over each entity's mentions.",
    "gated_attention": "The Gated-Attention Reader rereads the passage, guided by the question.",
    "match_reader": "The match reader, our own, compares the question's words with the passage's.",
    "best_from_scratch": "“Best from scratch” blends these readers.",
    "masked_lm": "The masked language model treats the gap as a masked word.",
    "best": "“Best blend” adds it to the readers.",
}
TEMPLATES = {  # the paper's Table 3
    "in_passage": "entity in the passage",
    "in_question": "entity in the question",
    "ngram_match": "n-gram match",
    "cooccurrence": "sentence co-occurrence",
}
CHANGES = {  # the reader's ablations whose names do not speak for themselves
    "output_layer": "an extra output layer",
    "whole_vocabulary": "predicting over the vocabulary",
    "original_ids": "original entity numbers",
    "shuffled_ids": "shuffled entity numbers",
    "papers_loss": "the paper's loss",
    "no_aids": "no training aids",
    "uniform_start": "uniform initialisation",
    "lstm": "an LSTM",
}


class Finding(NamedTuple):
    title: str
    sentences: list[str]
    chapter: str  # which has the details
    dots: DotPlot | None = None
    lines: LinePlot | None = None
    note: str = ""


def findings(results: Results) -> list[Finding]:
    makers = [_walk, _later_systems, _earlier_networks, _training_size, _templates, _reader_changes]
    found = [make(results) for make in makers]
    return [finding for finding in found if finding]


def _walk(results: Results) -> Finding | None:
    """Chapter 5's walk from the Stanford reader to the Attentive Reader."""
    lines = _present(results, "walk_to_attentive", "step", "runs", "change", "change_high")
    if len(lines) < 2:
        return None
    where = marked(results.name_of(lines[0]), lines[0])
    first = estimate_of(lines[0]).value
    last = estimate_of(lines[-1]).value
    sentences = [
        "The paper's reader is far ahead of its parent, the Attentive Reader.",
        "We turned the one into the other, a change at a time, each with the same short training.",
        f"On {where}, that leads from {first:.1f}% to {last:.1f}%.",
    ]
    losses = [line for line in lines if line["change_high"] and float(line["change_high"]) < 0]
    losses.sort(key=lambda line: float(line["change"]))
    named = []
    for line in losses:
        points = in_digits(float(line["change"]), is_difference=True)
        named.append(f"{line['step']} ({points})")
    if named:
        sentences.append(f"The clear losses come with {listed(named)}.")
    sentences.append("Longer training, or another order of the steps, could change their shares.")

    rows = [DotRow(line["step"], [Mark(EXTENSION, estimate_of(line))]) for line in lines]
    caption = (
        f"Accuracy in % on {where}, with 95% intervals, {_seeds_of(lines)}. "
        "Each step keeps those above it."
    )
    return Finding("From one reader to the other", sentences, "05", DotPlot(caption, rows, {}))


def _later_systems(results: Results) -> Finding | None:
    column = results.main_column
    if column is None:
        return None
    rows = [row for row in results.rows if row.system in BEYOND and column in row.scores]
    if not rows:
        return None
    systems = {row.system for row in rows}
    note = " ".join(text for system, text in WHAT_IT_IS.items() if system in systems)

    sentences = ["We also tried systems that came after the paper."]
    singles = [row for row in results.ranked(column) if row in rows and not row.is_combination]
    from_scratch = [row for row in singles if not row.is_pretrained]
    if len(from_scratch) > 1:
        sentences.append(
            f"Of the single readers, “{from_scratch[0].title}” does best on {column.name}, with "
            f"{score_in_prose(from_scratch[0], column)}."
        )

    mark = 100 - published.FINAL_PERCENT
    for line in _present(results, "ceiling", "passes"):
        relation = "clearly above" if line["passes"] == "True" else "not clearly above"
        sentence = (
            f"On {marked(results.name_of(line), line)}, “{line['system']}” scores "
            f"{in_figures(estimate_of(line))}, which is {relation} the paper's mark of {mark}%"
        )
        if line["warning"]:
            sentence += f" ({line['warning'].lower().removesuffix('.')})"
        sentences.append(f"{sentence}.")

    readers = [
        row
        for row in results.ranked(column)
        if row.system == "stanford_reader" and not row.has_original_ids
    ]
    plot = score_plot(results, readers + rows, column)
    return Finding("Later systems", sentences, "07", plot, note=note)


def _earlier_networks(results: Results) -> Finding | None:
    """How far our retrainings of the paper's rivals are from their published scores."""
    column = results.main_column
    is_full_corpus = results.origin in ("official", "rebuilt")
    if column is None or column.split != "test" or not is_full_corpus:
        return None
    gaps = []
    for row in results.ranked(column):
        theirs = results.published(row, "test")
        if theirs and row.system in PAPER and row.has_our_recipe and not row.is_papers_system:
            gaps.append((row.accuracy(column) - theirs, theirs, row))
    if not gaps:
        return None
    _, theirs, row = max(gaps, key=lambda each: abs(each[0]))
    above = sum(gap > 0 for gap, _, _ in gaps)
    sentences = [
        "The paper compares its reader with the published scores of earlier networks.",
        f"We retrained such networks with our own recipes, and on {column.name} we are "
        f"above the published score for {above} of the {len(gaps)}.",
        f"The widest gap is that of the {row.title} ({'; '.join(row.budget)}), which scores "
        f"{score_in_prose(row, column)} against a published {theirs}%.",
        "Much differs at once between their training and ours, so no one cause can be named.",
    ]
    rows = [row for _, _, row in gaps]
    return Finding(
        "Earlier networks, retrained", sentences, "04", score_plot(results, rows, column)
    )


def _training_size(results: Results) -> Finding | None:
    column = results.main_column
    points: dict[str, list[Point]] = {}
    for line in _present(results, "training_size", "system", "questions", "accuracy"):
        if results.column_of(line) == column and float(line["questions"]):
            point = Point(round(float(line["questions"])), estimate_of(line, "accuracy"))
            points.setdefault(marked(line["system"], line), []).append(point)
    curves = [
        Curve(name, OURS if name.startswith("classifier") else EXTENSION, sorted(some))
        for name, some in points.items()
        if len({point.size for point in some}) > 1
    ]
    if column is None or not curves:
        return None

    sentences = []
    for curve in curves:
        first, last = curve.points[0], curve.points[-1]
        sentences.append(
            f"The {curve.name} scores {first.estimate.value:.1f}% with {first.size:,} training "
            f"questions, and {last.estimate.value:.1f}% with {last.size:,}."
        )
    if "classifier" in points and "reader" in points:
        to_beat = max(point.estimate.value for point in points["classifier"])
        enough = [point.size for point in points["reader"] if point.estimate.value > to_beat]
        if enough:
            sentences.append(
                "Of the sizes that we tried, the smallest at which the reader passes the "
                f"classifier's best score is {min(enough):,}."
            )
    caption = (
        f"Accuracy in % on {column.name}, with 95% intervals, against the number of training "
        "questions (on a logarithmic scale)."
    )
    return Finding("What more data is worth", sentences, "05", lines=LinePlot(caption, curves))


def _templates(results: Results) -> Finding | None:
    lines = _present(results, "table_3", "template is", "template")
    removed = [line for line in lines if line["template is"] == "removed"]
    if not removed:
        return None
    where = results.name_of(removed[0])
    sentences = [
        "We fitted the classifier again without each kind of feature in turn.",
        f"On {where}, {_largest_losses(removed)}.",
    ]
    plain = [line for line in lines if line["template is"] == "removed from the plain reading"]
    if plain:
        sentences.append(
            "The paper describes each kind in one line, and with a plainer reading of those "
            f"lines, {_largest_losses(plain)}."
        )
    grid = _present(results, "table_3_grid", "reading", "parser", "template")
    unparsed = [
        line for line in grid if (line["reading"], line["parser"]) == ("plain", "no parser")
    ]
    if unparsed:
        sentences.append(f"With that reading and no parser, {_largest_losses(unparsed)}.")
    sentences.append("In the paper, n-gram match and frequency mattered most.")
    caption = f"The change in accuracy on {where} without a feature, in points, with 95% intervals."
    plot = _effects(removed, "template", TEMPLATES, OURS, caption)
    return Finding("What the classifier relies on", sentences, "05", plot)


def _largest_losses(lines: Sequence[Line]) -> str:
    clear = [line for line in lines if float(line["high"]) < 0]
    if not clear:
        return "no removal is a clear loss"
    clear.sort(key=lambda line: float(line["value"]))
    features = [_with_effect(line, "template", TEMPLATES) for line in clear[:2]]
    return f"the largest clear loss comes from removing {', then '.join(features)}"


def _reader_changes(results: Results) -> Finding | None:
    lines = _present(results, "reader_ablations", "variant", "runs")
    if not lines:
        return None
    where = results.name_of(lines[0])
    readings: dict[str, list[str]] = {}
    for line in lines:
        change = _with_effect(line, "variant", CHANGES)
        readings.setdefault(estimate_of(line).reading, []).append(change)
    sentences = ["We trained the reader again with one change at a time, beside an unchanged run."]
    for reading, changes in readings.items():
        sentences.append(f"The effect is {reading} for {listed(changes)}.")
    if results.origin == "rebuilt" and any(line["variant"] == "original_ids" for line in lines):
        sentences.append(
            "Rebuilt entity numbers are made from position, so that change is not the paper's."
        )
    caption = (
        f"The change in accuracy on {where}, in points, with 95% intervals, {_seeds_of(lines)}."
    )
    plot = _effects(lines, "variant", CHANGES, EXTENSION, caption)
    return Finding("What the reader relies on", sentences, "05", plot)


def _seeds_of(lines: Sequence[Line]) -> str:
    """Such as `from 1 to 3 seeds each`."""
    counts = [int(line["runs"]) for line in lines]
    if max(counts) == 1:
        return "from one seed each"
    if min(counts) == max(counts):
        return f"from {max(counts)} seeds each"
    return f"from {min(counts)} to {max(counts)} seeds each"


def _present(results: Results, table: str, *columns: str) -> list[Line]:
    """The lines of a saved table that have an estimate, and are about the present data."""
    lines = results.table(table, "low", "high", "split", "data", *columns)
    return [line for line in lines if line["low"] and results.column_of(line)]


def _effects(
    lines: Sequence[Line], key: str, names: dict[str, str], kind: str, caption: str
) -> DotPlot:
    rows = [
        DotRow(_name(line, key, names), [Mark(kind, estimate_of(line))], line.get("warning", ""))
        for line in sorted(lines, key=lambda line: float(line["value"]))
    ]
    return DotPlot(caption, rows, {}, is_difference=True, reference=0)


def _with_effect(line: Line, key: str, names: dict[str, str]) -> str:
    """Such as `position (+0.2)`."""
    points = in_digits(float(line["value"]), is_difference=True)
    return f"{_name(line, key, names)} ({points})"


def _name(line: Line, key: str, names: dict[str, str]) -> str:
    identifier = line[key]
    return marked(names.get(identifier, identifier.replace("_", " ")), line)
